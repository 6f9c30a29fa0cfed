"""Settings, read from CROWDREC_* variables."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.domain.errors import InvalidError
from app.domain.values import Micros, Time, to_datetime


def _scheme(*allowed: str) -> AfterValidator:
    def check(url: SecretStr) -> SecretStr:
        try:
            parts = urlsplit(url.get_secret_value())
            _ = parts.port  # raises when it is not a port number
        except ValueError:
            raise ValueError("is not a URL; percent-encode any special characters in a password") from None
        if parts.scheme not in allowed:
            raise ValueError(f"must start with {' or '.join(f'{scheme}://' for scheme in allowed)}")
        return url

    return AfterValidator(check)


def _header_safe(key: SecretStr) -> SecretStr:
    if not all("!" <= character <= "~" for character in key.get_secret_value()):
        raise ValueError("must be printable ASCII with no spaces")
    return key


def _plausible(time: Micros) -> Micros:
    """A bare year or date in digits would be read as seconds since 1970."""
    if not 1971 <= to_datetime(time).year < 9000:
        raise ValueError("must be a time such as 2020-12-03T00:00:00Z, in the years 1971 to 8999")
    return time


ClockTime = Annotated[Time, AfterValidator(_plausible)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, lt=1)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CROWDREC_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("crowdrec-data")
    database_url: (
        Annotated[SecretStr, _scheme("postgresql", "postgres", "postgresql+psycopg", "sqlite")] | None
    ) = None
    redis_url: Annotated[SecretStr, _scheme("redis", "rediss", "unix")] | None = None
    api_key: Annotated[SecretStr, AfterValidator(_header_safe)] | None = None
    snapshot_url: Annotated[SecretStr, _scheme("s3")] | None = None
    ray_address: str | None = None
    clock: ClockTime | None = None

    damping: Share = 0.8
    seed: int = Field(0, ge=0, lt=2**31)
    sigma_floor: Positive = 0.5
    sigma_sold_out_penalty: float = Field(0.5, ge=0, lt=1)
    sigma_neutral_funding: float = Field(0.05, ge=0, le=1)
    sigma_reached_funding: float = Field(0.0, ge=0, le=1)
    sigma_share: Share = 0.1

    slice_seconds: float = Field(1.0, ge=0.01, le=3600)
    refit_seconds: Positive = 3600.0
    refit_pledges: int = Field(1000, ge=1)
    keep_snapshots: int = Field(3, ge=2)
    interaction_days: float = Field(90.0, gt=0, le=36_500)
    erasure_seconds: Positive = 60.0

    log_level: Literal["debug", "info", "warning", "error"] = "info"


def load_settings() -> Settings:
    """A bad setting raises one line that names the variable and not its value."""
    try:
        return Settings()
    except ValidationError as failure:
        error = failure.errors()[0]
        cause = error["msg"].removeprefix("Value error, ")
        raise InvalidError(f"CROWDREC_{str(error['loc'][0]).upper()}: {cause}") from None
