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
DESCRIPTION = Aliases(
    "story long_description full_description description_html description_text about essay body content "
    "details pitch summary short_description blurb tagline"
)

NOUNS = {
    "projects": ("project", "campaign", "fundraiser", "loan", "grant"),
    "pledges": ("pledge", "donation", "contribution", "backing", "gift", "transaction", "payment", "order"),
    "rewards": ("reward", "tier", "perk"),
    "backers": ("backer", "user", "donor", "supporter", "lender", "contributor"),
    "interactions": ("interaction", "event", "activity", "view", "pageview", "click", "follow", "impression"),
}
"""What a platform calls one record. `Donation Status` is a pledge's status."""

CUES = {
    "state": r"\b(e?sta[td](e|o|u[st])|outcome|result|stage|phase|refund\w*|cancel\w*|suspended|active"
    r"|live|published|closed|ended|finished|archived|success\w*|failed"
    r"|(is )?(paid|funded|open|completed?)$)\b",
    "deadline": r"\b(deadline|ends?|ending|expir\w*|clos(es|ing)|due|until|duration|days)\b",
    "goal": r"goal|target|cost|budget|needed|requested|sought|^amount$",
    "pledged": r"raised|pledged|collected|funded|donated",
    "backer_id": r"backer|donor|user|supporter|e ?mail",
}
"""Words that make a column worth asking about while the field has none."""

NOT_A_QUANTITY = (
    r"\b(u?u?id|number|no|nr|ref|index|column|count|percent\w*|pct|zip|postal|code|phone|year|month|day|rate"
    r"|lat\w*|lon\w*|lng)\b|^is |anonym"
)
NOT_A_GIFT = r"payout|expense|withdrawal|disbursement|invoice|transfer|\bfees?\b"
NOT_A_DEADLINE = r"creat|updat|modif|chang|edit|approv|submit|export|scrap|join|launch|start|post|publish"

NEUTRAL_WORDS = (
    "export|exported|data|dataset|dump|report|list|table|sheet|file|download|output|results|all|full"
    "|final|latest|new|daily|weekly|monthly|nightly|part|page|history|details|info|log|csv|json|january"
    "|february|march|april|may|june|july|august|september|october|november|december|jan|feb|mar|apr|jun|jul|aug"
    "|sep|oct|nov|dec"
)
"""Words in a file's name that say nothing of what it holds."""

ANONYMOUS = (
    r"[(\[<]?((an[oó]n[iy]m\p{L}*|guest|unknown|deleted)([ _-]\p{L}+)?|anon|hidden|private|redacted"
    r"|(name )?withheld|not (provided|given|available)|someone|none|null|nil|nan|undefined|#?n/?a|-+|-1|\?+"
    r"|匿名|anonymous@.+)[)\]>.]?"
)
"""What platforms write in place of a backer, in any letter case."""
