import pytest

from app.data.synthetic import PlatformSize, generate_platform
from app.models.registry import ModelParams, fit_models
from tests.models.crowdrec.platforms import NOW, candidates_for


@pytest.fixture(scope="session")
def dataset():
    return generate_platform(PlatformSize(4_000, 300, 120, 14_000, 300), 3, NOW)


@pytest.fixture(scope="session")
def candidates(dataset):
    return candidates_for(dataset)


@pytest.fixture(scope="session")
def models(dataset, candidates):
    return fit_models(dataset, candidates, ModelParams())


@pytest.fixture(scope="session")
def scorer(models, candidates):
    return models.bind(candidates)["default"]
