import pytest

from app.data.synthetic import PlatformSize, generate_platform
from tests.models.crowdrec.platforms import NOW, fit


@pytest.fixture(scope="session")
def generated():
    """With metadata, ended projects, stored groups that overlap, and groups' own choices."""
    return generate_platform(PlatformSize(6_000, 240, 60, 32_000, 150), 3, NOW)


@pytest.fixture(scope="session")
def fitted(generated):
    return fit(
        generated,
        topics=12,
        group_status=0.3,
        personal_status=0.8,
        rho_group=0.9,
        status_weight=0.7,
        member_exponent=0.5,
        choice_weight=3,
        folding_alpha=0.05,
    )
