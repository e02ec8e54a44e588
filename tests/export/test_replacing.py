"""An export replaces an earlier one whole, and nothing of the user's."""

import errno
import itertools
import json
import os
import shutil
import stat
import subprocess
import sys
import zipfile
from importlib.machinery import PathFinder
from pathlib import Path

import numpy as np
import pytest
import transformers
from sklearn.base import clone

import hypclf
from hypclf import serving
from hypclf._export.folders import staged
from hypclf._export.layouts import copy_serving_code, file_names
from hypclf.serving import OnnxClassifier

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")

RELEASED = Path(__file__).parent / "exported" / "v1"
ENCODER_MARKER = "hypclf_encoder.json"


def unpack(name, folder):
    with zipfile.ZipFile(RELEASED / f"{name}.zip") as archive:
        archive.extractall(folder)
    return folder


def export(source, folder, marker=serving.SETTINGS):
    with staged(folder, marker) as draft:
        shutil.copytree(source, draft, dirs_exist_ok=True)


def contents(folder):
    return {name: (folder / name).read_bytes() for name in file_names(folder)}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def folder(tmp_path):
    return unpack("float32", tmp_path / "folder")


@pytest.fixture
def newer(tmp_path):
    newer = unpack("several_labels", tmp_path / "newer")
    (newer / "serving.py").unlink()
    copy_serving_code(newer)
    return newer


@pytest.fixture(scope="module")
def fitted(tiny_encoder, texts, labels):
    model = hypclf.GroupedBertClassifier(encoder=tiny_encoder, max_epochs=1, verbose=0)
    return [
        clone(model).set_params(max_length=length).fit(texts, labels)
        for length in (20, 30)
    ]


@pytest.fixture
def states_during(tmp_path, monkeypatch):
    """List copies of a folder as a kill before each change to it would leave it."""

    def states_during(folder, action):
        states, copying = [], []

        def copy_then(change):
            def wrapper(*args, **kwargs):
                if not copying:
                    copying.append(True)
                    state = tmp_path / f"state{len(states)}"
                    states.append(shutil.copytree(folder, state))
                    copying.clear()
                return change(*args, **kwargs)

            return wrapper

        with monkeypatch.context() as patch:
            for name in "replace", "rename", "link", "unlink", "rmdir":
                patch.setattr(os, name, copy_then(getattr(os, name)))
            action()
        return states

    return states_during


def test_a_kill_at_any_step_leaves_an_export_that_loads(folder, newer, states_during):
    def answer(folder):
        return OnnxClassifier(folder).predict_proba(["so glad"]).tobytes()

    (folder / "app.py").write_text("mine")
    old, new = answer(folder), answer(newer)
    released_files = contents(folder)
    states = states_during(folder, lambda: export(newer, folder))
    answers = [answer(state) for state in states]
    assert [key for key, _ in itertools.groupby(answers)] == [old, new]

    for state in states:
        # The released serving.py knows of no pending export, so it must go first.
        code = Path(PathFinder.find_spec("serving", [str(state)]).origin)
        if code.name == "serving.py":
            assert released_files.items() <= contents(state).items()
        else:
            assert contents(code.parent) == contents(newer / "serving")
        export(newer, state)
        assert contents(state) == contents(folder)
        assert not list(state.glob(".hypclf*"))
    assert (folder / "app.py").read_text() == "mine"


USE_FOLDER = """
import sys
sys.modules["hypclf"] = None  # so that importing it fails
from serving import OnnxClassifier
print(OnnxClassifier(".").predict(["so glad"]).ndim)
"""


def test_a_folder_whose_code_was_run_is_replaced(folder, newer):
    def use():
        command = [sys.executable, "-E", "-c", USE_FOLDER]
        return int(subprocess.check_output(command, cwd=folder))

    assert use() == 1
    for _ in range(2):
        export(newer, folder)
        assert not (folder / "serving.py").exists()
        assert use() == 2
        assert (folder / "serving" / "__pycache__").is_dir()


def test_a_half_replaced_encoder_never_loads(fitted, tmp_path, states_during):
    def visible(folder):
        return {k: v for k, v in contents(folder).items() if not k.startswith(".")}

    folder = tmp_path / "folder"
    hypclf.export_encoder(fitted[0], folder)
    old = contents(folder)
    states = states_during(folder, lambda: hypclf.export_encoder(fitted[1], folder))
    new = contents(folder)
    mixtures = [state for state in states if visible(state) not in (old, new)]
    assert mixtures
    for state in mixtures:
        with pytest.raises(OSError, match=r"model\.safetensors"):
            transformers.AutoModel.from_pretrained(state)
        # A tokenizer loads by itself, so it must not stand among another's files.
        found = visible(state)
        if "tokenizer.json" in found:
            assert found.items() <= old.items() or found.items() <= new.items()
    for state in states:
        export(folder, state, ENCODER_MARKER)
        assert contents(state) == new


def test_files_that_only_the_earlier_export_had_are_removed(fitted, tmp_path):
    source, folder = tmp_path / "source", tmp_path / "folder"
    hypclf.export_encoder(fitted[0], source)
    expected = set(source.rglob("*"))
    (source / "2_Dense").mkdir()
    for name in "2_Dense/config.json", "chat_template.jinja":
        (source / name).write_text("{}")
    export(source, folder, ENCODER_MARKER)
    (folder / "1_Pooling" / "notes").write_text("mine")

    hypclf.export_encoder(fitted[0], folder)
    found = {source / path.relative_to(folder) for path in folder.rglob("*")}
    assert found == expected | {source / "1_Pooling" / "notes"}


def test_a_marker_cannot_have_files_elsewhere_removed(folder, newer, tmp_path):
    (tmp_path / "mine").write_text("mine")
    export(newer, folder)
    document = json.loads((folder / serving.SETTINGS).read_text())
    document["hypclf_files"] += ["../mine", str(tmp_path / "mine")]
    (folder / serving.SETTINGS).write_text(json.dumps(document))
    export(newer, folder)
    assert (tmp_path / "mine").read_text() == "mine"


def test_weights_have_the_permissions_of_the_other_files(fitted, tmp_path):
    folder, usual = tmp_path / "folder", tmp_path / "usual"
    usual.touch()
    hypclf.export_encoder(fitted[0], folder)
    assert {mode(folder / name) for name in file_names(folder)} == {mode(usual)}

    # In format 1 the weights were private.
    (folder / ENCODER_MARKER).write_text('{"format": 1}')
    (folder / "model.safetensors").chmod(0o600)
    hypclf.export_encoder(fitted[0], folder)
    assert mode(folder / "model.safetensors") == mode(usual)

    (folder / "model.safetensors").chmod(0o640)
    hypclf.export_encoder(fitted[0], folder)
    assert mode(folder / "model.safetensors") == 0o640


@pytest.mark.parametrize("marker", [serving.SETTINGS, ENCODER_MARKER])
@pytest.mark.parametrize(
    "content", [b'{"format": 1, "settings": {}}', b"[1]", b"", b"\xff\xfe\xfd"]
)
def test_someone_elses_marker_is_refused_before_any_work(tmp_path, marker, content):
    (tmp_path / marker).write_bytes(content)
    (tmp_path / "serving.py").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"its own {marker}"), staged(tmp_path, marker):
        pytest.fail("The export began.")
    assert contents(tmp_path) == before


def test_a_new_kind_of_file_does_not_replace_the_users(folder, newer):
    (folder / "README.md").write_text("mine")
    (newer / "README.md").write_text("ours")
    before = contents(folder)
    with pytest.raises(ValueError, match=r"its own README\.md"):
        export(newer, folder)
    assert contents(folder) == before


def test_files_are_copied_where_they_cannot_be_linked(folder, newer, monkeypatch):
    def refuse(*args):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    export(newer, folder)
    np.testing.assert_array_equal(
        OnnxClassifier(folder).classes_, OnnxClassifier(newer).classes_
    )
