from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which is not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def tree():
    return [
        ("root", "warm"),
        ("root", "cold"),
        ("warm", "glad"),
        ("warm", "proud"),
        ("cold", "sad"),
        ("cold", "cross"),
    ]


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The folder of a two-layer BERT with random weights."""
    from tiny_models import save_tiny_encoder

    return save_tiny_encoder(tmp_path_factory.mktemp("bert"), "bert")


@pytest.fixture(scope="session")
def texts():
    """Texts in which one word gives the label away, for labels of the `tree`."""
    from tiny_models import make_texts

    return make_texts()[0]


@pytest.fixture(scope="session")
def labels():
    from tiny_models import make_texts

    return make_texts()[1]
