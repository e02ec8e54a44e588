"""A GPU gives what a CPU gives. Where there is none, these run under the stand-in."""

import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from skorch.callbacks import Callback, EpochScoring, Freezer, GradientNormClipping
from tiny_models import LABELS, make_texts, save_tiny_encoder

import hypclf
from hypclf import GroupedBertClassifier, HypEmoClassifier, PoincareLabelEmbedder
from hypclf._training import step
from hypclf._training.cuda_graphs import CudaGraphs
from hypclf.inspection import nearest_examples
from hypclf.serving import OnnxClassifier

pytestmark = pytest.mark.usefixtures("gpu")
needs_a_real_gpu = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="the stand-in has no threads and no memory"
)

X, y = make_texts(128)
Y = pd.get_dummies(y, dtype=int)
for_each_target = pytest.mark.parametrize("target", [y, Y], ids=["one", "several"])
QUICK = {"max_epochs": 3, "batch_size": 16, "learning_rate": 5e-3, "random_state": 0}
hypemo = partial(HypEmoClassifier, embedder=PoincareLabelEmbedder(max_iter=5), **QUICK)
grouped = partial(GroupedBertClassifier, **QUICK)
NO_DROPOUT = {
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "dropout": 0.0,
}


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    """Settings with no dropout, which each device would draw in its own way."""
    folder = tmp_path_factory.mktemp("steady")
    encoder = save_tiny_encoder(
        folder, "bert", max_position_embeddings=300, **NO_DROPOUT
    )
    # At a higher rate, training soon magnifies a difference in rounding.
    return {"encoder": encoder, "dropout": 0.0, "learning_rate": 1e-3}


@pytest.fixture
def replays(gpu, monkeypatch):
    """A list that grows with each replay of a graph."""
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(
        torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph))
    )
    return replays


def devices(clf):
    return {str(x.device) for x in clf.module_.state_dict().values()}


def twins(clf):
    """Return two unfitted copies: one for the GPU, and one for the CPU."""
    return [clone(clf).set_params(device=device) for device in ("cuda", "cpu")]


def assert_alike(one, other, inputs=X[:32], atol=5e-3):
    found, expected = one.predict_proba(inputs), other.predict_proba(inputs)
    np.testing.assert_allclose(found, expected, atol=atol, equal_nan=False)


def assert_trains_alike(clf, X=X, y=y):
    """Check that in bfloat16 a GPU's encoder ends up where a CPU's does."""
    # Rounding could change a hierarchy that is induced, and with it the margins.
    both = twins(clf.set_params(precision="bfloat16", hierarchy=None))
    found, expected = (twin.fit(X, y).transform(X) for twin in both)
    untrained = hypemo(encoder=clf.encoder, classes=LABELS, device="cpu").fit([], [])
    change = np.linalg.norm(expected - untrained.transform(X))
    assert np.linalg.norm(found - expected) < 0.1 * change


@pytest.mark.parametrize(
    ("target", "precision"),
    [(y, "auto"), (Y, "auto"), (y, "float32"), (Y, "float16")],
    ids=["one", "several", "one-float32", "several-float16"],
)
@pytest.mark.parametrize(
    "make",
    [
        hypemo,
        partial(hypemo, loss="hypemo", micro_batch_size=12),
        partial(hypemo, adversarial_epsilon=0.05),
        partial(hypemo, loss="euclidean"),
        partial(grouped, [LABELS[:2], LABELS[2:]]),
    ],
    ids=["default", "hypemo", "adversarial", "euclidean", "grouped"],
)
@pytest.mark.filterwarnings("error:.*CUDA graphs")
def test_learns_on_the_gpu(tiny_encoder, make, target, precision):
    clf = make(encoder=tiny_encoder, precision=precision).fit(X, target)
    assert devices(clf) == {"cuda:0"}
    assert clf.history_[-1]["train_loss"] < clf.history_[0]["train_loss"]
    assert clf.score(X, target) > 0.9


@for_each_target
@pytest.mark.parametrize(
    ("make", "form"),
    [
        (hypemo, "fine-tuned"),
        (hypemo, "frozen"),
        (hypemo, "precomputed"),
        (grouped, "fine-tuned"),
    ],
    ids=["fine-tuned", "frozen", "precomputed", "grouped"],
)
def test_a_models_life_is_the_same_as_on_a_cpu(steady, tmp_path, make, form, target):
    clf, inputs = make(**steady, precision="float32", warm_start=True), X
    if form == "frozen":
        clf.set_params(n_trainable_layers=0)
    elif form == "precomputed":
        clf.set_params(encoder="precomputed")
        inputs = np.random.default_rng(0).normal(size=(len(X), 8)) + 3 * np.tile(Y, 2)
    on_gpu, on_cpu = twins(clf)

    def fit_both(*arguments, **options):
        for twin in on_gpu, on_cpu:
            twin.fit(*arguments, **options)
        assert_alike(on_gpu, on_cpu, inputs[:32], atol=0.02)
        assert devices(on_gpu) == {"cuda:0"}

    fit_both(inputs[:48], target[:48], X_val=inputs[96:], y_val=target[96:])
    fit_both(inputs[48:], target[48:])  # enough to train the encoder again
    fit_both(inputs[:3], target[1:4])  # corrections
    fit_both(inputs[:0], [], crosswalk={"proud": "glad"})

    hypclf.save(on_gpu, tmp_path / "model")
    loaded = hypclf.load(tmp_path / "model")
    moved = hypclf.load(tmp_path / "model").set_params(device="cpu")
    assert loaded.predict(inputs[:32]).tolist() == on_gpu.predict(inputs[:32]).tolist()
    for method in "decision_function", "score_samples", "transform":
        found, expected = (getattr(x, method)(inputs[:32]) for x in (loaded, moved))
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
    assert (devices(loaded), devices(moved)) == ({"cuda:0"}, {"cpu"})


@pytest.fixture
def tf32():
    torch.set_float32_matmul_precision("high")
    yield
    assert torch.get_float32_matmul_precision() == "high"
    torch.set_float32_matmul_precision("highest")


@for_each_target
@pytest.mark.usefixtures("tf32")
def test_a_corrected_model_is_exported_even_where_tf32_is_allowed(
    tiny_encoder, tmp_path, target
):
    clf = hypemo(encoder=tiny_encoder, max_epochs=1, warm_start=True)
    clf.fit(X, target).fit(X[:3], target[1:4])
    report = hypclf.export_onnx(clf, tmp_path / "onnx", X_check=X[:32])
    hypclf.export_encoder(clf, tmp_path / "encoder")
    assert report["agreement"] == 1
    assert devices(clf) == {"cuda:0"}

    clf.set_params(device="cpu")
    assert_alike(OnnxClassifier(tmp_path / "onnx"), clf, atol=1e-3)
    frozen = hypemo(encoder=tmp_path / "encoder", n_trainable_layers=0, device="cpu")
    found = frozen.fit(X, target).transform(X)
    np.testing.assert_allclose(found, clf.transform(X), atol=1e-2)


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_a_model_from_names_alone_moves_as_one(tiny_encoder, device):
    on_gpu, on_cpu = twins(hypemo(encoder=tiny_encoder, classes=LABELS))
    on_gpu.fit([], []).set_params(device=device)
    assert_alike(on_gpu, on_cpu.fit([], []))
    assert devices(on_gpu) == {device}


@pytest.mark.filterwarnings("ignore:The shallow copy")
def test_a_cascade_trains_its_copy_on_the_gpu(tiny_encoder):
    clf = hypemo(encoder=tiny_encoder, max_epochs=1).fit(X, y)
    cascade = hypclf.CascadeClassifier(FrozenEstimator(clf), agreement=0.8).fit(X)
    assert cascade.score(X, y) > 0.7
    assert devices(cascade.shallow_) == {"cuda:0"}


def test_long_texts_train_as_on_a_cpu(steady, replays):
    """Past 128 tokens, FlashAttention is given another bound, and may use cuDNN."""
    texts = [f"{text} " * (30 if row % 8 == 0 else 1) for row, text in enumerate(X)]
    assert max(len(text.split()) for text in texts[:32]) > 128
    assert_trains_alike(hypemo(**steady, batch_size=4), texts[:32], y[:32])
    assert replays


@pytest.mark.parametrize(
    ("model_type", "whole_step"),
    [
        ("bert", False),
        ("bert", True),
        ("roberta", False),
        ("distilbert", True),
        ("modernbert", False),
    ],
)
def test_graphs_train_the_model_that_plain_passes_do(
    tmp_path, monkeypatch, replays, model_type, whole_step
):
    monkeypatch.setattr(step, "REPLAYS_WHOLE_STEP", whole_step)
    folder = save_tiny_encoder(tmp_path, model_type, **NO_DROPOUT)
    clf = hypemo(encoder=folder, dropout=0.0)
    graphed = clone(clf).fit(X, y)
    assert len(replays) > 12
    monkeypatch.setattr(
        CudaGraphs, "replay", lambda self, run_pass, part: run_pass(part)
    )
    assert_alike(graphed, clf.fit(X, y), atol=0.02)


def test_a_fit_goes_on_plainly_when_a_capture_fails(steady, monkeypatch, replays):
    clf = hypemo(**steady)
    graphed = clone(clf).fit(X, y)
    modes, graph, pooled = [], torch.cuda.graph, torch.Tensor.index_add

    def note_mode(*args, capture_error_mode):
        modes.append(capture_error_mode)
        return graph(*args, capture_error_mode=capture_error_mode)

    def pool_and_read(*args):  # No capture allows that.
        args[0].sum().item()
        return pooled(*args)

    replays.clear()
    monkeypatch.setattr(torch.cuda, "graph", note_mode)
    monkeypatch.setattr(torch.Tensor, "index_add", pool_and_read)
    with pytest.warns(UserWarning, match="without CUDA graphs.*captur"):
        clf.fit(X, y)
    assert not replays
    assert modes == ["thread_local"] * 2  # The second frees the random generator.
    assert_alike(clf, graphed, atol=0.02)


class FromTheSecondEpoch(Callback):
    """Change the net at one of skorch's hooks, once graphs could have been recorded."""

    def __init__(self, change):
        self.change = change

    def on_batch_begin(self, net, **kwargs):
        if len(net.history) >= 2:
            self.change(net)


def freeze_the_encoder(net):
    net.module_.encoder.requires_grad_(False)


def drop_the_gradients(net):
    net.optimizer_.zero_grad()


def silence_a_layer(net):
    net.module_.encoder.model.encoder.layer[-1].output.dropout.p = 1.0


@pytest.mark.parametrize(
    "callback",
    [
        FromTheSecondEpoch(freeze_the_encoder),
        FromTheSecondEpoch(drop_the_gradients),
        FromTheSecondEpoch(silence_a_layer),
        Freezer("encoder.*", at=2),
    ],
    ids=["freezes", "zero_grad", "dropout", "Freezer"],
)
def test_a_callback_that_changes_the_net_does_what_it_does_on_a_cpu(steady, callback):
    assert_trains_alike(hypemo(**steady, skorch_callbacks=[callback]))


def test_skorchs_own_callbacks_keep_the_graphs(steady, replays):
    callbacks = [GradientNormClipping(0.1), EpochScoring("accuracy", on_train=True)]
    assert_trains_alike(hypemo(**steady, skorch_callbacks=callbacks))
    assert len(replays) > 12


@for_each_target
def test_steps_do_not_wait_for_the_gpu(tiny_encoder, target):
    def count_waits(batch_size):
        clf = hypemo(encoder=tiny_encoder, batch_size=batch_size, max_epochs=2)
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                clf.fit(X, target)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return sum("synchronizing CUDA" in str(w.message) for w in caught)

    assert 0 < count_waits(batch_size=8) <= count_waits(batch_size=32)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_resumes_on_the_gpu_and_leaves_its_generator_alone(
    tiny_encoder, tmp_path, precision
):
    def score(net, X, y):  # A callback of the test's own would turn the graphs off.
        if len(net.history) == 3 and interruptions:
            raise interruptions.pop()
        return 0

    before, interruptions = torch.cuda.get_rng_state(), []
    callbacks = [EpochScoring(score, on_train=True)]
    clf = hypemo(encoder=tiny_encoder, precision=precision, skorch_callbacks=callbacks)
    unbroken = clone(clf).fit(X, y)
    interruptions.append(KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        clf.set_params(checkpoint_dir=tmp_path).fit(X, y)
    assert list(tmp_path.glob("*.checkpoint"))
    assert_alike(clf.fit(X, y), unbroken, atol=0.02)
    assert torch.equal(before, torch.cuda.get_rng_state())


def test_a_card_without_flash_attention_trains_in_float16(
    tiny_encoder, monkeypatch, replays
):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    assert hypemo(encoder=tiny_encoder, device="cuda").fit(X, y).score(X, y) > 0.9
    assert not replays


def test_a_fit_keeps_to_the_gpu_that_it_was_given(tiny_encoder):
    last = f"cuda:{torch.cuda.device_count() - 1}"
    clf = hypemo(encoder=tiny_encoder, device=last).fit(X, y)
    assert clf.score(X, y) > 0.9
    assert devices(clf) == {last}


@pytest.mark.slow
def test_saved_on_a_gpu_predicts_without_one(tiny_encoder, tmp_path):
    clf = hypemo(encoder=tiny_encoder, device="cuda", max_epochs=1)
    pipeline = make_pipeline(clf).fit(X, y)
    joblib.dump((pipeline, X, pipeline.predict_proba(X)), tmp_path / "model.joblib")
    script = (
        "import joblib, numpy, torch; assert not torch.cuda.is_available();"
        "model, X, expected = joblib.load('model.joblib');"
        "numpy.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)"
    )
    hidden = {
        "CUDA_VISIBLE_DEVICES": "",
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path),
    }
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | hidden,
        check=True,
    )


@for_each_target
def test_a_gpu_cites_the_examples_that_a_cpu_does(steady, target):
    clf = hypemo(**steady, n_trainable_layers=0, keep_rows="texts", device="cuda")
    clf.set_params(inference_precision="float32").fit(X[:96], target[:96])
    found = nearest_examples(clf, X[96:])
    assert devices(clf) == {"cuda:0"}
    expected = nearest_examples(clf.set_params(device="cpu"), X[96:])
    pd.testing.assert_frame_equal(found, expected, atol=1e-3)


@for_each_target
@pytest.mark.parametrize(
    ("keep_rows", "n_layers"), [("vectors", 0), ("texts", None), ("auto", None)]
)
def test_kept_rows_are_updated_and_forgotten_as_on_a_cpu(
    steady, target, keep_rows, n_layers
):
    # Rounding could change a hierarchy that is induced, and with it the margins.
    clf = hypemo(None, **steady, keep_rows=keep_rows, n_trainable_layers=n_layers)
    both = twins(clf.set_params(precision="float32", warm_start=True, max_epochs=1))
    on_gpu, on_cpu = both

    def do_both(method, *arguments):
        for twin in both:
            getattr(twin, method)(*arguments)
        assert_alike(on_gpu, on_cpu, X[96:])
        pd.testing.assert_frame_equal(on_gpu.examples_, on_cpu.examples_)
        assert devices(on_gpu) == {"cuda:0"}

    do_both("fit", X[:32], target[:32])
    do_both("fit", X[32:96], target[32:96])  # enough to train the encoder again
    do_both("fit", X[:3], target[1:4])  # corrections
    np.testing.assert_array_equal(on_gpu.predict(X[:3]), target[1:4])
    do_both("forget", X[:3])
    do_both("forget")


@for_each_target
@pytest.mark.parametrize("make", [hypemo, grouped], ids=["hypemo", "grouped"])
def test_a_codebook_answers_as_on_a_cpu(steady, make, target):
    book = {label: [label, f"so {label}", f"{label} today"] for label in LABELS}
    book["sad"].append("glad glad")
    clf = make(**steady, classes=LABELS, label_descriptions=book, precision="float32")
    on_gpu, on_cpu = twins(clf.set_params(warm_start=True, max_epochs=1))
    for n_rows in 0, 32:
        for twin in on_gpu, on_cpu:
            twin.fit(X[:n_rows], target[:n_rows])
        assert_alike(on_gpu, on_cpu, [*X[96:], "glad glad"], atol=0.02)
        assert devices(on_gpu) == {"cuda:0"}
        (answer,) = on_gpu.predict(["glad glad"])
        assert answer == "sad" if target is y else answer[LABELS.index("sad")]


@needs_a_real_gpu
def test_another_thread_predicts_while_a_fit_records(tiny_encoder):
    fitted, clf = (hypemo(encoder=tiny_encoder, max_epochs=10) for _ in "12")
    expected = fitted.fit(X, y).predict(X)
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(clf.fit, X, y)
        while not fit.done():
            assert (fitted.predict(X) == expected).all()
    assert fit.result().score(X, y) > 0.9


@needs_a_real_gpu
def test_repeated_fits_do_not_hold_more_gpu_memory(tiny_encoder):
    clf = hypemo(encoder=tiny_encoder)
    held = []
    for _ in range(5):
        clf.fit(X, y)
        held.append(torch.cuda.memory_allocated())
    assert held[-1] <= held[1]
