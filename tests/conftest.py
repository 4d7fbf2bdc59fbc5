import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """Tests neither read the user's data nor touch their cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CPSHAP_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("CPSHAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MPLBACKEND", os.environ.get("MPLBACKEND", "agg"))
        yield


@pytest.fixture(scope="module")
def short_training(small_surrogates):
    """For tests of properties that hold however well the networks are trained."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cpshap.approximators.guided.MIN_STEPS", 30)
        patch.setattr("cpshap.fastshap.MAX_EPOCHS", 3)
        yield


@pytest.fixture(scope="module")
def small_surrogates():
    """For tests of properties that hold however good the surrogate is."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cpshap.explainer.sizing.CALLS_FOR_ONE_ROW", 200)
        patch.setattr("cpshap.game.surrogate_trees.MOST_ROUNDS", 40)
        patch.setattr("cpshap.game.surrogate_network.STEPS_A_ROOT_EXAMPLE", 0.5)
        yield
