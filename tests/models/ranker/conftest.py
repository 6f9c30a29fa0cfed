import pytest

from app.models.suite import ModelParams, fit_models
from app.models.synthetic import PlatformSize, generate_platform
from tests.models.crowdrec.platforms import NOW, board_for


@pytest.fixture(scope="session")
def dataset():
    return generate_platform(PlatformSize(4_000, 300, 120, 14_000, 300), 3, NOW)


@pytest.fixture(scope="session")
def board(dataset):
    return board_for(dataset)


@pytest.fixture(scope="session")
def models(dataset, board):
    return fit_models(dataset, board, ModelParams())


@pytest.fixture(scope="session")
def scorer(models, board):
    return models.bind(board)["default"]
