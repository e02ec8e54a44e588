import errno
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import joblib
import networkx
import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.metrics import make_scorer
from skorch.callbacks import Callback

from hypclf import HypEmoClassifier
from hypclf._replace import locked
from hypclf._training import checkpoints


class Crash(Callback):
    """Fail as the given step begins, and note the steps that ran."""

    steps = []

    def __init__(self, step=None):
        self.step = step

    def on_batch_begin(self, net, training, **kwargs):
        if training and net.step_ == self.step:
            raise KeyboardInterrupt
        self.steps += [net.step_] * training


def crash(classifier, step, *data):
    with pytest.raises(KeyboardInterrupt):
        classifier.set_params(skorch_callbacks=[Crash(step)]).fit(*data)
    classifier.set_params(skorch_callbacks=[Crash()])
    Crash.steps.clear()


def without_times(history):
    return [{key: row[key] for key in row.keys() - {"dur"}} for row in history]


@pytest.mark.parametrize(("interval", "resumes_at"), [(600, 10), (0, 13)])
def test_a_resumed_fit_equals_an_unbroken_one(
    classifier, tmp_path, texts, indicator, monkeypatch, interval, resumes_at
):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", interval)
    classifier.set_params(early_stopping=True, validation_fraction=0.25)
    unbroken = clone(classifier).fit(texts, indicator)

    crash(classifier.set_params(checkpoint_dir=tmp_path), 13, texts, indicator)
    classifier.fit(texts, indicator)

    assert Crash.steps[0] == resumes_at
    assert without_times(classifier.history_) == without_times(unbroken.history_)
    np.testing.assert_array_equal(
        classifier.decision_function(texts), unbroken.decision_function(texts)
    )
    assert not list(tmp_path.iterdir())


def test_a_best_epoch_before_the_crash_is_restored(classifier, tmp_path, texts, labels):
    def worse_is_better(stand_in, X, y):
        return -np.abs(X / 100).mean()

    classifier.set_params(
        early_stopping=True, scoring=worse_is_better, head_init="random"
    )
    unbroken = clone(classifier).fit(texts, labels)
    crash(classifier.set_params(checkpoint_dir=tmp_path), 19, texts, labels)
    assert classifier.fit(texts, labels).best_epoch_ == unbroken.best_epoch_ < 3
    np.testing.assert_array_equal(
        classifier.transform(texts), unbroken.transform(texts)
    )


def test_a_fit_without_a_seed_resumes(classifier, tmp_path, texts, indicator):
    classifier.set_params(random_state=None, checkpoint_dir=tmp_path)
    unbroken = clone(classifier).fit(texts, indicator).predict_proba(texts)
    crash(classifier, 13, texts, indicator)
    np.testing.assert_array_equal(
        classifier.fit(texts, indicator).predict_proba(texts), unbroken
    )
    assert Crash.steps[0] > 0


def test_other_data_or_parameters_start_afresh(classifier, tmp_path, texts, labels):
    crash(
        classifier.set_params(checkpoint_dir=tmp_path, max_epochs=2), 8, texts, labels
    )
    for other, data in [
        (clone(classifier).set_params(dropout=0.3), (texts, labels)),
        (clone(classifier), (texts[::-1], labels)),
        (clone(classifier), (texts, labels, np.arange(96))),
    ]:
        Crash.steps.clear()
        other.fit(*data)
        assert Crash.steps[0] == 0

    Crash.steps.clear()
    classifier.fit(np.array(texts), np.array(labels))
    assert Crash.steps[0] == 6


def test_a_failed_write_is_quoted_and_keeps_the_last_checkpoint(
    classifier, tmp_path, texts, labels, monkeypatch
):
    def fail(state, file, save=torch.save):
        def write(data):
            if file.tell() + len(data) > 5000:
                raise OSError(errno.EDQUOT, "Disk quota exceeded")
            return file.write(data)

        save(state, SimpleNamespace(write=write, flush=file.flush))

    crash(classifier.set_params(checkpoint_dir=tmp_path), 8, texts, labels)
    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", fail)
        with pytest.raises(OSError, match=r"a checkpoint in .*Disk quota exceeded"):
            classifier.fit(texts, labels)
    Crash.steps.clear()
    classifier.fit(texts, labels)
    assert Crash.steps[0] == 6


def test_a_damaged_checkpoint_is_named(classifier, tmp_path, texts, labels):
    crash(classifier.set_params(checkpoint_dir=tmp_path), 8, texts, labels)
    (path,) = tmp_path.glob("*.checkpoint")
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        classifier.fit(texts, labels)


KILLED_IN_ITS_SECOND_WRITE = """
import os, signal, joblib, torch
save, calls = torch.save, []

def save_half(state, file):
    save(state, file)
    calls.append(1)
    if len(calls) == 2:
        file.truncate(file.tell() // 2)
        os.kill(os.getpid(), signal.SIGKILL)

torch.save = save_half
clf, X, y = joblib.load("job.joblib")
clf.fit(X, y)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_process_killed_while_writing_resumes(
    tiny_encoder, tree, tmp_path, texts, labels
):
    clf = HypEmoClassifier(tree, encoder=tiny_encoder, device="cpu", random_state=0)
    unbroken = clone(clf).set_params(max_epochs=4).fit(texts, labels)
    clf.set_params(max_epochs=4, checkpoint_dir=tmp_path)
    joblib.dump((clf, texts, labels), tmp_path / "job.joblib")
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_IN_ITS_SECOND_WRITE], cwd=tmp_path
    )
    assert killed.returncode == -signal.SIGKILL
    assert list(tmp_path.glob(".hypclf-*/*.checkpoint"))

    Crash.steps.clear()
    clf.set_params(skorch_callbacks=[Crash()]).fit(texts, labels)
    assert Crash.steps[0] == 3
    assert list(tmp_path.iterdir()) == [tmp_path / "job.joblib"]
    # Another process may use another number of threads, and so round differently.
    np.testing.assert_allclose(
        clf.predict_proba(texts), unbroken.predict_proba(texts), atol=1e-5
    )


def test_a_fit_clears_the_locks_of_fits_that_are_over(tmp_path):
    running, over, other = (tmp_path / f"{digit * 32}.lock" for digit in "abc")
    kept = [over.with_suffix(".checkpoint"), tmp_path / "mine.lock"]
    for path in over, *kept:
        path.touch()
    other.write_text("mine")
    with locked(running):
        with checkpoints.reserved(tmp_path / f"{'d' * 32}.checkpoint"):
            pass
        assert set(tmp_path.iterdir()) == {running, other, *kept}


def test_zeroed_bytes_are_noticed(classifier, tmp_path, texts, labels):
    crash(classifier.set_params(checkpoint_dir=tmp_path), 8, texts, labels)
    (path,) = tmp_path.glob("*.checkpoint")
    whole = path.read_bytes()
    weights = torch.load(path)["net"]["step"]["parameters"][0].numpy().tobytes()
    path.write_bytes(whole.replace(weights, bytes(len(weights))))
    with pytest.raises(ValueError, match="is damaged"):
        classifier.fit(texts, labels)


def test_parameters_that_a_fit_changes_or_cannot_hash_resume(
    tiny_encoder, tree, tmp_path, texts, labels
):
    clf = HypEmoClassifier(
        networkx.DiGraph(tree),
        encoder=tiny_encoder,
        max_epochs=3,
        early_stopping=True,
        scoring=make_scorer(lambda y, predicted: np.mean(y == predicted)),
        device="cpu",
        random_state=np.random.RandomState(0),
    )
    unbroken = clone(clf).fit(texts, labels)
    crash(clf.set_params(checkpoint_dir=tmp_path), 4, texts, labels)
    clf.fit(texts, labels)
    assert Crash.steps[0] == 3
    np.testing.assert_array_equal(clf.transform(texts), unbroken.transform(texts))
    fresh = np.random.RandomState(0).rand()
    assert clf.random_state.rand() == unbroken.random_state.rand() != fresh
