"""What platforms call the columns that several kinds of file have."""

from app.domain.fields import Aliases


def ids(*nouns: str) -> Aliases:
    return Aliases(" ".join(f"{noun}{ending}" for ending in ("_id", "_uid", "_uuid", "") for noun in nouns))


PROJECT = ids("project", "campaign", "fundraiser", "loan", "grant")
_BACKER = ids(
    "backer", "user", "donor", "supporter", "contributor", "lender", "funder", "investor", "customer"
)
BACKER = Aliases(f"{_BACKER.names} {ids('member').names}")
GROUP = ids("group", "team", "club")
REWARD = ids("reward", "tier", "perk")
PLACE = Aliases("location.displayable_name location.name city place region country country_code")
CURRENCY = Aliases("currency_code")
UPDATED = Aliases(
    "updated modified_at modified last_modified last_updated date_updated date_modified updated_on"
)
