import os
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

import hypclf

pytest_plugins = ["containers"]

settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None
)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """With ``-n``, give each worker one thread and a run of neighbouring tests."""
    if getattr(config.option, "numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        if config.option.dist == "no":
            config.option.dist = "worksteal"  # Neighbours share fitted fixtures.
    return (yield)


def pytest_itemcollected(item):
    if "gpu" in item.fixturenames:
        item.add_marker("gpu")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which is not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@pytest.fixture
def gpu():
    """A GPU for the test: the machine's own, or else the stand-in."""
    import torch
    from cuda_stand_in import CudaStandIn

    with nullcontext() if torch.cuda.is_available() else CudaStandIn():
        yield


@pytest.fixture
def all_threads(monkeypatch):
    """Let the processes that a test starts use every core, as a user's would."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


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


@pytest.fixture(params=["HypEmoClassifier", "GroupedBertClassifier"])
def classifier(request, tiny_encoder):
    """Each classifier in turn, unfitted, with settings that learn the `texts`."""
    return getattr(hypclf, request.param)(
        encoder=tiny_encoder,
        max_epochs=4,
        batch_size=16,
        learning_rate=1e-2,
        device="cpu",
        precision="float32",  # so that a tolerance means the same on every processor
        random_state=0,
    )


@pytest.fixture(scope="session")
def indicator(texts):
    """A multi-label y for the `texts`: which of five words each one holds."""
    words = ["cross", "glad", "proud", "sad", "so"]
    return pd.DataFrame({w: [int(w in text.split()) for text in texts] for w in words})


@pytest.fixture(params=["HypEmoClassifier", "GroupedBertClassifier"])
def on_vectors(request):
    """Each classifier in turn, with its defaults, for vectors and warm starts."""
    return getattr(hypclf, request.param)(
        encoder="precomputed", warm_start=True, random_state=0
    )
