"""Saves, exports and checkpoints work on file systems that are not a local disk's."""

import errno
import os
import stat

import numpy as np
import pytest
from sklearn.base import clone
from skorch.callbacks import Callback

import hypclf
from hypclf._replace import replacing

fcntl = pytest.importorskip("fcntl", reason="needs POSIX")

REFUSALS = [
    (os, "chmod", errno.EPERM),
    (os, "chmod", errno.ENOTSUP),
    (os, "fsync", errno.EINVAL),
    (fcntl, "flock", errno.ENOLCK),
    (fcntl, "flock", errno.ENOTSUP),
]


def fail(monkeypatch, module, name, number):
    """Make a system call fail, and return a list that grows each time it does."""
    calls = []

    def refuse(*args, **kwargs):
        calls.append(args)
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(module, name, refuse)
    return calls


@pytest.fixture(params=REFUSALS, ids=lambda x: f"{x[1]}-{errno.errorcode[x[2]]}")
def network_disk(request, monkeypatch, tmp_path):
    calls = fail(monkeypatch, *request.param)
    yield tmp_path
    assert calls
    assert not list(tmp_path.rglob(".hypclf-*"))


@pytest.fixture(scope="module")
def fitted(tiny_encoder, texts, labels):
    settings = {"max_epochs": 2, "device": "cpu", "random_state": 0}
    clf = hypclf.GroupedBertClassifier(encoder=tiny_encoder, **settings)
    return clf.fit(texts, labels)


def test_a_model_is_saved_and_replaced(fitted, texts, network_disk):
    hypclf.save(hypclf.LabelGrouper(), network_disk / "model")
    hypclf.save(fitted, network_disk / "model")
    found = hypclf.load(network_disk / "model").predict_proba(texts)
    np.testing.assert_array_equal(found, fitted.predict_proba(texts))


def test_an_export_is_written_and_replaced(fitted, network_disk):
    hypclf.export_encoder(fitted, network_disk)
    weights = (network_disk / "model.safetensors").read_bytes()
    (network_disk / "model.safetensors").write_bytes(b"earlier")
    hypclf.export_encoder(fitted, network_disk)
    assert (network_disk / "model.safetensors").read_bytes() == weights


class StopAfterAnEpoch(Callback):
    def on_epoch_begin(self, net, **kwargs):
        if net.step_:
            raise KeyboardInterrupt


def test_a_fit_resumes_from_its_checkpoint(fitted, texts, labels, network_disk):
    clf = clone(fitted).set_params(checkpoint_dir=network_disk)
    with pytest.raises(KeyboardInterrupt):
        clf.set_params(skorch_callbacks=[StopAfterAnEpoch()]).fit(texts, labels)
    assert [path.suffix for path in network_disk.iterdir()] == [".checkpoint"]
    clf.set_params(skorch_callbacks=None).fit(texts, labels)
    np.testing.assert_array_equal(clf.transform(texts), fitted.transform(texts))
    assert not list(network_disk.iterdir())


def test_a_write_spares_anothers_draft(network_disk):
    with replacing(network_disk / "slow") as draft:
        draft.write_text("slow")
        hypclf.save(hypclf.LabelGrouper(), network_disk / "quick")
    assert (network_disk / "slow").read_text() == "slow"


@pytest.mark.parametrize(
    ("module", "name"), [(os, "chmod"), (os, "fsync"), (fcntl, "flock")]
)
def test_any_other_error_is_quoted_and_loses_nothing(
    tmp_path, monkeypatch, module, name
):
    (tmp_path / "model").write_text("previous")
    fail(monkeypatch, module, name, errno.ESTALE)
    with pytest.raises(OSError, match=os.strerror(errno.ESTALE)):
        hypclf.save(hypclf.LabelGrouper(), tmp_path / "model")
    assert (tmp_path / "model").read_text() == "previous"


def test_no_folder_is_made_with_the_mode_that_windows_keeps_for_its_owner(
    fitted, tmp_path, monkeypatch
):
    """There Python turns 0o700 into an access list, which the files inside inherit."""
    modes, mkdir = [], os.mkdir

    def note_mode(path, mode=0o777):
        modes.append(mode)
        mkdir(path, mode)

    monkeypatch.setattr(os, "mkdir", note_mode)
    hypclf.save(fitted, tmp_path / "model")
    hypclf.export_encoder(fitted, tmp_path / "encoder")
    assert set(modes) == {0o777}


def test_a_draft_is_private_and_inherits_a_shared_folders_group(tmp_path):
    def mode(path):
        return stat.S_IMODE(path.stat().st_mode)

    tmp_path.chmod(stat.S_ISGID | 0o775)
    (tmp_path / "plain").mkdir()
    with replacing(tmp_path / "model") as draft:
        draft.touch()
        assert mode(draft.parent) == mode(tmp_path / "plain") & ~0o077
