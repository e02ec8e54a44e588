import shutil

import numpy as np
import pytest

import hypclf
from hypclf.datasets import load_demo_emotions

METHODS = ("transform", "predict", "predict_proba", "project", "predict_group_proba")


@pytest.fixture(scope="session")
def demo():
    return load_demo_emotions()


@pytest.fixture(scope="session")
def grouper():
    return hypclf.LabelGrouper(2, random_state=0).fit(np.eye(4))


@pytest.fixture(scope="session")
def models(demo, texts, tiny_encoder, tmp_path_factory):
    """Each estimator, fitted, with input for it. The encoder's folder is gone."""
    encoder = shutil.copytree(tiny_encoder, tmp_path_factory.mktemp("gone") / "encoder")
    y = demo.target[: len(texts)]
    Y = np.equal.outer(y, demo.target_names).astype(int)
    embedder = hypclf.PoincareLabelEmbedder(3, max_iter=5, random_state=0)
    common = {"encoder": str(encoder), "max_epochs": 1, "verbose": 0, "random_state": 0}
    hypemo = hypclf.HypEmoClassifier(demo.hierarchy, embedder=embedder, **common)
    grouped = hypclf.GroupedBertClassifier(**common)
    models = {
        "hypemo": (hypemo.fit(texts, y), texts[:5]),
        "grouped_bert": (grouped.fit(texts, Y), texts[:5]),
        "embedder": (embedder.fit(demo.hierarchy.edges), ["sad", "fear"]),
        "grouper": (hypclf.LabelGrouper(random_state=0).fit(Y), Y[:5]),
    }
    shutil.rmtree(encoder)
    return models


@pytest.fixture(params=["hypemo", "grouped_bert", "embedder", "grouper"])
def name(request):
    return request.param


@pytest.fixture
def model(models, name):
    return models[name][0]


@pytest.fixture
def assert_answers_alike(models, name):
    """Check that an estimator answers just as `model` does."""
    model, X = models[name]

    def check(other):
        assert type(other) is type(model)
        for method in METHODS:
            if hasattr(model, method):
                found, expected = getattr(other, method)(X), getattr(model, method)(X)
                np.testing.assert_array_equal(found, expected, strict=True)

    return check
