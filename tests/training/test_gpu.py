import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import torch
from sklearn.pipeline import make_pipeline
from skorch.callbacks import Callback
from tiny_models import LABELS, make_texts, save_tiny_encoder

from hypclf import GroupedBertClassifier, HypEmoClassifier
from hypclf._training import step
from hypclf._training.cuda_graphs import CudaGraphs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

X, y = make_texts(400)
Y = np.equal.outer(y, LABELS)
QUICK = {"max_epochs": 6, "learning_rate": 5e-3, "random_state": 0}


@pytest.mark.parametrize("precision", ["auto", "float16", "float32"])
@pytest.mark.parametrize("target", [y, Y], ids=["single", "multi"])
@pytest.mark.parametrize(
    "make",
    [
        HypEmoClassifier,
        lambda **common: HypEmoClassifier(loss="hypemo", micro_batch_size=12, **common),
        lambda **common: HypEmoClassifier(adversarial_epsilon=0.05, **common),
        lambda **common: HypEmoClassifier(
            loss="euclidean", label_names=LABELS, **common
        ),
        lambda **common: GroupedBertClassifier(
            [LABELS[:2], LABELS[2:]], label_names=LABELS, **common
        ),
    ],
    ids=["default", "hypemo", "adversarial", "euclidean", "grouped"],
)
def test_learns_on_the_gpu(tiny_encoder, make, target, precision):
    clf = make(encoder=tiny_encoder, precision=precision, **QUICK).fit(X, target)
    assert next(clf.module_.parameters()).is_cuda
    assert clf.score(X, target) > 0.9


@pytest.mark.parametrize("model_type", ["bert", "roberta", "distilbert", "modernbert"])
@pytest.mark.parametrize("whole_step", [False, True])
def test_graphs_train_the_model_that_plain_passes_do(
    tmp_path, monkeypatch, model_type, whole_step
):
    monkeypatch.setattr(step, "REPLAYS_WHOLE_STEP", whole_step)
    no_dropout = {"hidden_dropout_prob": 0.0, "dropout": 0.0}
    folder = save_tiny_encoder(tmp_path, model_type, **no_dropout)
    clf = HypEmoClassifier(encoder=folder, dropout=0.0, max_epochs=3, random_state=0)
    replays = []
    replay = torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(
        torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph))
    )
    graphed = clf.fit(X, y).predict_proba(X)
    assert len(replays) > 30

    monkeypatch.setattr(
        CudaGraphs, "replay", lambda self, run_pass, part: run_pass(part)
    )
    np.testing.assert_allclose(graphed, clf.fit(X, y).predict_proba(X), atol=0.02)


def test_a_fit_goes_on_when_a_capture_fails(tiny_encoder, monkeypatch):
    one_pass = step.Step._one_pass

    def reads_its_loss(self, part):  # No capture allows that.
        result = one_pass(self, part)
        result.loss.item()
        return result

    monkeypatch.setattr(step.Step, "_one_pass", reads_its_loss)
    with pytest.warns(UserWarning, match="without CUDA graphs"):
        clf = HypEmoClassifier(encoder=tiny_encoder, **QUICK).fit(X, y)
    assert clf.score(X, y) > 0.9


def test_another_thread_predicts_while_a_fit_records(tiny_encoder):
    fitted, clf = (HypEmoClassifier(encoder=tiny_encoder, **QUICK) for _ in "12")
    expected = fitted.fit(X, y).predict(X)
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(clf.fit, X, y)
        while not fit.done():
            assert (fitted.predict(X) == expected).all()
    assert fit.result().score(X, y) > 0.9


class CountWaits(Callback):
    """Count the times that the host waits for the GPU in the last epoch's steps."""

    counts = []

    def on_epoch_begin(self, net, **kwargs):
        self.catcher_ = warnings.catch_warnings(record=True)
        self.caught_ = self.catcher_.__enter__()
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")

    def on_batch_end(self, net, **kwargs):
        self.n_waits_ = sum(
            "synchronizing CUDA" in str(w.message) for w in self.caught_
        )

    def on_epoch_end(self, net, **kwargs):
        torch.cuda.set_sync_debug_mode("default")
        in_all = sum("synchronizing CUDA" in str(w.message) for w in self.caught_)
        self.catcher_.__exit__(None, None, None)
        self.counts.append((self.n_waits_, in_all))


def test_steps_do_not_wait_for_the_gpu(tiny_encoder):
    callbacks = [CountWaits()]
    HypEmoClassifier(encoder=tiny_encoder, skorch_callbacks=callbacks, **QUICK).fit(
        X, y
    )
    within_steps, with_the_epochs_loss = CountWaits.counts[-1]
    assert within_steps == 0 < with_the_epochs_loss


class StopOnce(Callback):
    armed = True

    def on_epoch_begin(self, net, **kwargs):
        if StopOnce.armed and len(net.history) == 3:
            StopOnce.armed = False
            raise KeyboardInterrupt


def test_resumes_on_the_gpu_and_leaves_its_generator_alone(tiny_encoder, tmp_path):
    before = torch.cuda.get_rng_state()
    clf = HypEmoClassifier(
        encoder=tiny_encoder,
        checkpoint_dir=tmp_path,
        skorch_callbacks=[StopOnce()],
        **QUICK,
    )
    with pytest.raises(KeyboardInterrupt):
        clf.fit(X, y)
    assert list(tmp_path.glob("*.checkpoint"))
    assert clf.fit(X, y).score(X, y) > 0.9
    assert torch.equal(before, torch.cuda.get_rng_state())


def test_repeated_fits_do_not_hold_more_gpu_memory(tiny_encoder):
    clf = HypEmoClassifier(encoder=tiny_encoder, max_epochs=2)
    held = []
    for _ in range(5):
        clf.fit(X, y)
        held.append(torch.cuda.memory_allocated())
    assert held[-1] <= held[1]


def test_saved_on_a_gpu_predicts_without_one(tiny_encoder, tmp_path):
    clf = HypEmoClassifier(encoder=tiny_encoder, device="cuda", **QUICK)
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
