"""The settings of a fit."""

from dataclasses import dataclass

from app.domain.errors import InvalidError

MOST_TOPICS = 10_000  # topics are stored as 16-bit integers
TOKENS_PER_TOPIC = 100


@dataclass(frozen=True)
class TopicParams:
    topics: int = 200  # K, at most: see `topics_for`
    group_status: float = 0.5  # beta1: the weight of psi in a topic's projects
    personal_status: float = 0.5  # beta2: the weight of psi in a backer's own picks
    eta: float = 0.01  # smooths a topic's backers
    rho_group: float = 0.5  # rho0: prior count of following the group
    rho_personal: float = 0.5  # rho1: prior count of picking alone
    alpha: float | None = None  # smooths a group's topics; None: 1/K
    status_weight: float = 1.0  # w: the weight of log psi in the score
    gamma_mass: float = 10.0  # gamma[b, .]
    user_priors: bool = True  # False: gamma is uniform
    group_size: int = 5  # the most members of a co-backer group
    start_passes: int = 12  # passes that move whole groups, before the first sweep of a cold fit
    max_sweeps: int = 100
    tolerance: float = 0.002  # stop when a sweep adds less than this to the log-likelihood of a token
    seed: int = 0

    def __post_init__(self) -> None:
        positive = ("topics", "group_status", "personal_status", "eta", "rho_group", "rho_personal", "alpha")
        for name in (*positive, "gamma_mass", "group_size", "start_passes", "max_sweeps"):
            value = getattr(self, name)
            if value is not None and not 0 < value < float("inf"):
                raise InvalidError(f"{name} must be a positive number, not {value}")
        for name in ("status_weight", "seed"):
            if not 0 <= getattr(self, name) < float("inf"):
                raise InvalidError(f"{name} must be 0 or more, not {getattr(self, name)}")
        if self.topics > MOST_TOPICS:
            raise InvalidError(f"topics must be at most {MOST_TOPICS}, not {self.topics}")

    def topics_for(self, tokens: int) -> int:
        """K, halved until each topic has enough tokens. It changes rarely, as a change forces a cold fit."""
        topics = self.topics
        while topics > 3 and topics * TOKENS_PER_TOPIC > tokens:
            topics //= 2
        return topics

    def alpha_for(self, topics: int) -> float:
        return 1 / topics if self.alpha is None else self.alpha
