import copy
import json
import random
import warnings
from collections import OrderedDict

import joblib
import networkx as nx
import numpy as np
import pytest
import torch
from safetensors import SafetensorError
from safetensors.numpy import save_file
from safetensors.torch import save_file as save_tensors
from sklearn.metrics import f1_score, make_scorer
from sklearn.pipeline import make_pipeline
from skorch.callbacks import EpochTimer

import hypclf
from hypclf._saving import files
from hypclf._saving.format import FORMAT_VERSION
from hypclf._saving.state import to_plain


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.hypclf"


def forge(estimator, path, edit):
    """Write an edited document under a checksum that matches it."""
    state = to_plain(estimator)
    document = json.loads(state["document"])
    edit(document["estimator"], state["arrays"])
    files._write({**state, "document": json.dumps(document)}, path)


@pytest.mark.filterwarnings("error")
def test_a_file_answers_the_same_and_loses_nothing(model, assert_answers_alike, path):
    hypclf.save(model, str(path))
    loaded = hypclf.load(str(path))
    assert_answers_alike(loaded)
    assert joblib.hash(loaded) == joblib.hash(model)
    assert list(path.parent.iterdir()) == [path]


def test_a_loaded_model_can_be_fitted_again(models, demo, texts, tiny_encoder, path):
    model, X = models["hypemo"]
    hypclf.save(model, path)
    loaded = hypclf.load(path).set_params(encoder=str(tiny_encoder))
    loaded.fit(texts, demo.target[: len(texts)])
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), 1e-4)


def test_code_and_folders_are_left_out_with_a_warning(models, path):
    model, X = models["hypemo"]
    settings = {
        "memory": joblib.Memory(path.parent / "cache"),
        "checkpoint_dir": "runs",
        "scoring": make_scorer(f1_score, average="macro"),
        "skorch_callbacks": [EpochTimer()],
    }
    unplain = copy.deepcopy(model).set_params(**settings)
    with pytest.warns(UserWarning, match=f"without .*{', '.join(settings)}, as"):
        hypclf.save(unplain, path)
    assert all(vars(unplain)[name] is value for name, value in settings.items())
    loaded = hypclf.load(path)
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_graph_and_a_mapping_are_saved_as_their_plain_equals(tree, path):
    model = hypclf.HypEmoClassifier(nx.DiGraph(tree), class_weight=OrderedDict(sad=2))
    hypclf.save(model, path)
    loaded = hypclf.load(path)
    assert loaded.hierarchy == hypclf.LabelHierarchy(tree)
    assert loaded.class_weight == {"sad": 2}


@pytest.mark.filterwarnings("error")
def test_loading_does_not_repeat_a_warning_about_the_hierarchy(tree, path):
    with pytest.warns(UserWarning, match="reversed"):
        hierarchy = hypclf.LabelHierarchy([edge[::-1] for edge in tree])
    hypclf.save(hypclf.HypEmoClassifier(hierarchy), path)
    assert hypclf.load(path).hierarchy == hierarchy


def test_any_other_object_is_refused_by_name(path):
    grouper = hypclf.LabelGrouper(label_vectors=torch.eye(4))
    with pytest.raises(TypeError, match=r"grouper\.label_vectors, a Tensor"):
        hypclf.save(hypclf.GroupedBertClassifier(grouper=grouper), path)
    assert not path.exists()


def test_other_estimators_are_sent_to_joblib(grouper, path):
    subclass = type("LabelGrouper", (hypclf.LabelGrouper,), {"__module__": __name__})
    for estimator in (make_pipeline(grouper), subclass()):
        with pytest.raises(TypeError, match=r"joblib\.dump"):
            hypclf.save(estimator, path)


def test_a_wrong_path_is_named(grouper, tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "model"):
        with pytest.raises(ValueError, match="a folder that exists"):
            hypclf.save(grouper, path)
    with pytest.raises(FileNotFoundError, match="absent"):
        hypclf.load(tmp_path / "absent")


@pytest.mark.parametrize(
    ("cause", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (SafetensorError("No space"), OSError)],
)
def test_a_broken_save_leaves_the_previous_file(
    grouper, path, monkeypatch, cause, raised
):
    def write_half(arrays, draft, metadata):
        draft.write_bytes(b"half")
        raise cause

    path.write_bytes(b"previous")
    monkeypatch.setattr(files, "save_file", write_half)
    with pytest.raises(raised):
        hypclf.save(grouper, path)
    assert path.read_bytes() == b"previous"
    assert list(path.parent.iterdir()) == [path]


def test_a_file_has_the_permissions_that_open_would_give(grouper, path):
    usual = path.with_name("usual")
    usual.touch()
    hypclf.save(grouper, path)
    assert path.stat().st_mode == usual.stat().st_mode
    for file in (path, usual):
        file.chmod(0o640)
    hypclf.save(grouper, path)
    assert path.stat().st_mode == usual.stat().st_mode


@pytest.mark.parametrize(
    "write",
    [
        lambda path: joblib.dump(hypclf.LabelGrouper(), path),
        lambda path: path.touch(),
        lambda path: save_file({"weight": np.zeros(3)}, path),
    ],
    ids=["joblib", "empty", "other weights"],
)
def test_a_file_of_another_kind_is_refused(path, write):
    write(path)
    with pytest.raises(ValueError, match=r"hypclf\.save did not write it"):
        hypclf.load(path)


def test_a_file_of_bfloat16_weights_is_refused(path):
    save_tensors({"weight": torch.zeros(3).bfloat16()}, path, {files.FORMAT_KEY: "1"})
    # Once onnx is imported NumPy knows bfloat16, so the file fails at its checksum.
    with pytest.raises(ValueError, match=r"save did not write it|match its checksum"):
        hypclf.load(path)


def test_a_newer_file_asks_for_an_upgrade(grouper, path):
    files._write({**to_plain(grouper), "format": FORMAT_VERSION + 1}, path)
    with pytest.raises(ValueError, match=f"format {FORMAT_VERSION + 1}.*Upgrade"):
        hypclf.load(path)


def test_damage_anywhere_is_noticed(model, path):
    hypclf.save(model, path)
    whole = path.read_bytes()
    header_end = 8 + int.from_bytes(whole[:8], "little")
    rng = random.Random(0)
    for end in (header_end, len(whole)) * 20:
        at = rng.randrange(end)
        flipped = bytearray(whole)
        flipped[at] ^= 1 << rng.randrange(8)
        for damaged in (flipped, whole[:at], whole + whole[at:]):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"damaged|format"):
                hypclf.load(path)


@pytest.mark.parametrize("fault", ["missing", "extra", "misshapen", "no module"])
def test_wrong_weights_are_refused_whatever_the_checksum(models, path, fault):
    def edit(node, arrays):
        weights = node["fitted"]["encoder"]["fields"]["weights"]["fields"]
        first = next(iter(weights))
        if fault == "missing":
            del arrays[weights.pop(first)["array"]]
        elif fault == "extra":
            weights["more"], arrays["more"] = {"array": "more"}, np.zeros(1)
        elif fault == "misshapen":
            arrays[weights[first]["array"]] = arrays[weights[first]["array"]][:1]
        else:
            node["fitted"] = None

    forge(models["hypemo"][0], path, edit)
    with pytest.raises(ValueError, match="does not describe a valid model"):
        hypclf.load(path)


@pytest.mark.parametrize(
    "node",
    [
        {"estimator": {"class": "Pipeline", "parameters": {}, "requests": None}},
        {
            "estimator": {
                "class": "HypEmoClassifier",
                "parameters": {},
                "requests": None,
            }
        },
        {"tuple": {"range": [0, 10**12, 1]}},
        {"column": ["period[D]", []]},
        {"random_state": ["MT19937", {"array": "words"}, 625, 0, 0.0]},
        {"str_array": "words"},
    ],
    ids=lambda node: next(iter(node)),
)
def test_a_file_names_nothing_outside_the_format(grouper, path, node):
    def edit(estimator, arrays):
        estimator["parameters"]["n_groups"] = node
        arrays["words"] = np.full(624, 2**31, dtype=np.uint32)

    forge(grouper, path, edit)
    with pytest.raises(ValueError, match="unexpected"):
        hypclf.load(path)


def test_a_tokenizer_that_panics_is_refused(models, path):
    def edit(node, arrays):
        encoder = node["fitted"]["encoder"]["fields"]
        tokenizer = json.loads(encoder["tokenizer"])
        tokenizer["normalizer"] = {
            "type": "Precompiled",
            "precompiled_charsmap": "AAAA",
        }
        encoder["tokenizer"] = json.dumps(tokenizer)

    forge(models["hypemo"][0], path, edit)
    with pytest.raises(ValueError, match="does not describe a valid model"):
        hypclf.load(path)


def test_a_file_cannot_choose_a_folder_to_write_in(path):
    model = hypclf.HypEmoClassifier(memory="theirs", checkpoint_dir="theirs")
    files._write(to_plain(model), path)
    loaded = hypclf.load(path)
    assert (loaded.memory, loaded.checkpoint_dir) == (None, None)


def slots(node):
    """Yield the container and the key of every value in a document."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


def test_a_mutated_document_loads_or_is_refused(model, path):
    rng = random.Random(0)
    odd_values = [None, True, -1, 0, 10**9, 10**30, 0.5, "", "0", [], {}, [[]]]

    def mutate(node, arrays):
        (target, key), (source, other) = rng.sample(list(slots(node)), 2)
        if rng.random() < 0.2:
            del target[key]
        else:
            target[key] = rng.choice([*odd_values, *[copy.deepcopy(source[other])] * 6])

    n_refused = 0
    for _ in range(60):
        forge(model, path, mutate)
        try:
            with warnings.catch_warnings(action="ignore"):
                loaded = hypclf.load(path)
        except ValueError:
            n_refused += 1
        else:
            assert type(loaded) is type(model)
            # Whatever was changed, no weight or other array was lost.
            found, expected = to_plain(loaded)["arrays"], to_plain(model)["arrays"]
            assert joblib.hash(found) == joblib.hash(expected)
    assert 0 < n_refused < 60
