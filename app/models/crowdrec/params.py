"""The topic model's hyperparameters."""

from dataclasses import dataclass, fields

from app.domain.errors import InvalidError

MOST_TOPICS = 10_000  # topics are stored as 16-bit integers
TOKENS_PER_TOPIC = 100
FREE_ENTRIES, ENTRIES_PER_TOKEN = 1 << 23, 16  # of the table of projects by topics
# The least value of each setting that need not be above 0.
LEAST = {"status_weight": -1, "daily_share": 0, "member_exponent": -1, "seed": 0, "user_priors": 0, "tune": 0}


@dataclass(frozen=True)
class TopicParams:
    """With `tune`, these are where the search of `tuning.py` starts."""

    topics: int = 256  # K, at most: see `topics_for`
    alpha: float = 500.0  # smooths a group's topics in the fit; under about 1 the chain barely moves
    eta: float = 0.05  # smooths a topic's backers
    group_status: float = 0.3  # beta1: the weight of psi in a topic's projects, in the fit
    personal_status: float = 0.5  # beta2: the weight of psi in a backer's own picks
    rho_group: float = 2.0  # rho0: prior count of following the group
    rho_personal: float = 0.5  # rho1: prior count of picking alone

    folding_alpha: float = 3.0  # alpha in Eq. 5.10: when small, the topics that members share decide
    member_exponent: float = 0.0  # a member weighs the length of their history to this power
    choice_weight: float = 1.0  # what each of a group's own choices weighs
    scoring_status: float = 0.03  # beta1 in Eq. 5.11
    status_weight: float = 0.0  # w: the weight of log psi, beyond the psi that is in every P(v | b)
    daily_share: float = 0.75  # the part of the live psi that has a half-life of a day

    gamma_mass: float = 10.0  # gamma[b, .]
    user_priors: bool = True  # False: gamma is uniform
    group_size: int = 5  # the most members of a co-backer group
    tune: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            value, least = getattr(self, field.name), LEAST.get(field.name)
            if not (value > 0 if least is None else value >= least) or value == float("inf"):
                wanted = "a positive number" if least is None else f"{least} or more"
                raise InvalidError(f"{field.name} must be {wanted}, not {value}")
        for name, most in (("topics", MOST_TOPICS), ("daily_share", 1)):
            if getattr(self, name) > most:
                raise InvalidError(f"{name} must be at most {most}, not {getattr(self, name)}")

    def topics_for(self, tokens: int, projects: int) -> int:
        """K, halved until each topic has enough tokens, and a large table by project is not nearly empty.

        It changes rarely, as a change forces a cold fit.
        """
        topics, entries = self.topics, max(FREE_ENTRIES, ENTRIES_PER_TOKEN * tokens)
        while topics > 3 and (topics * TOKENS_PER_TOPIC > tokens or topics * projects > entries):
            topics //= 2
        return topics
