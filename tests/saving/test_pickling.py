import copy
import json
import os
import pickle
import pickletools
import subprocess
import sys

import joblib
import numpy as np
import pytest
import sklearn
import torch
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import hypclf
from hypclf._saving.format import FORMAT_VERSION
from hypclf._saving.state import from_plain, to_plain


class NamedGrouper(hypclf.LabelGrouper):
    def __init__(self, title):
        super().__init__()
        self.title = title


def test_a_pickle_answers_the_same(model, assert_answers_alike):
    restored = pickle.loads(pickle.dumps(model))
    assert_answers_alike(restored)
    assert vars(restored).keys() == vars(model).keys()


def test_a_deep_copy_answers_the_same(model, assert_answers_alike):
    assert_answers_alike(copy.deepcopy(model))


@pytest.mark.filterwarnings("error")
def test_a_mapped_file_answers_the_same(model, assert_answers_alike, tmp_path):
    joblib.dump(model, tmp_path / "model")
    assert_answers_alike(joblib.load(tmp_path / "model", mmap_mode="r"))


def test_a_deep_copy_has_weights_of_its_own(models):
    model, X = models["hypemo"]
    before = model.predict_proba(X)
    for weight in copy.deepcopy(model).module_.parameters():
        weight.detach().zero_()
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_the_hash_follows_the_content(models, name):
    model, X = models[name]
    restored = copy.deepcopy(model)
    before = joblib.hash(restored)
    restored.transform(X)
    assert joblib.hash(restored) == before == joblib.hash(model)
    assert joblib.hash(clone(model)) != before


def test_an_unfitted_estimator_keeps_its_parameters(model):
    assert repr(pickle.loads(pickle.dumps(clone(model)))) == repr(model)


def test_saving_and_loading_change_nothing_else(model, tmp_path):
    attributes, digest = dict(vars(model)), joblib.hash(model)
    generator = torch.get_rng_state()
    pickle.loads(pickle.dumps(model))
    hypclf.save(model, tmp_path / "model")
    assert vars(model).keys() == attributes.keys()
    assert all(vars(model)[key] is value for key, value in attributes.items())
    assert joblib.hash(model) == digest
    assert torch.equal(torch.get_rng_state(), generator)


def test_a_pickle_names_only_numpy_and_the_estimator(model):
    # Protocol 3 spells out the module of everything that it imports.
    opcodes = pickletools.genops(pickle.dumps(model, protocol=3))
    imported = {argument for op, argument, _ in opcodes if op.name == "GLOBAL"}
    others = {name for name in imported if not name.startswith("numpy")}
    assert others == {f"{type(model).__module__} {type(model).__name__}"}


def test_files_are_little_larger_than_the_weights(models, tmp_path):
    model = models["grouped_bert"][0]
    size = sum(weight.nbytes for weight in model.module_.parameters())
    joblib.dump(model, tmp_path / "joblib")
    hypclf.save(model, tmp_path / "hypclf")
    assert all(size < path.stat().st_size < 1.1 * size for path in tmp_path.iterdir())


def test_plain_data_does_not_copy_the_weights(models):
    model = copy.deepcopy(models["hypemo"][0])  # On the CPU, wherever it was fitted.
    addresses = {array.ctypes.data for array in to_plain(model)["arrays"].values()}
    assert {weight.data_ptr() for weight in model.module_.parameters()} <= addresses


def test_a_frozen_embedder_stays_fitted(models):
    embedder = models["embedder"][0]
    model = hypclf.HypEmoClassifier(embedder=FrozenEstimator(embedder))
    restored = from_plain({**to_plain(model), "objects": {}}).embedder
    assert type(restored) is FrozenEstimator
    np.testing.assert_array_equal(restored.embedding_, embedder.embedding_)


def test_a_subclass_and_its_own_attributes_come_back():
    grouper = NamedGrouper("mine")
    grouper.hook = len
    model = hypclf.GroupedBertClassifier(grouper=grouper)
    restored = copy.deepcopy(model).grouper
    assert (type(restored), restored.title, restored.hook) == (
        NamedGrouper,
        "mine",
        len,
    )


def test_an_object_goes_back_to_the_estimator_that_held_it():
    grouper = hypclf.LabelGrouper(random_state=len)
    model = hypclf.GroupedBertClassifier(grouper=grouper, random_state=max)
    restored = pickle.loads(pickle.dumps(model))
    assert (restored.grouper.random_state, restored.random_state) == (len, max)


def test_metadata_requests_and_the_output_setting_are_plain_data():
    with sklearn.config_context(enable_metadata_routing=True):
        model = hypclf.HypEmoClassifier().set_fit_request(groups=True, X_val="held")
        model.set_score_request(sample_weight=False).set_output(transform="pandas")
        restored = from_plain({**to_plain(model), "objects": {}})
        routing = clone(restored).get_metadata_routing()
        assert routing._serialize() == model.get_metadata_routing()._serialize()
        assert routing.consumes("fit", ["held", "y_val"]) == {"held"}
    assert restored._sklearn_output_config == {"transform": "pandas"}


def test_a_parameter_newer_than_the_state_takes_its_default():
    state = to_plain(hypclf.LabelGrouper(group_size=7, n_groups=2))
    document = json.loads(state["document"])
    del document["estimator"]["parameters"]["group_size"]
    restored = from_plain({**state, "document": json.dumps(document)})
    assert (restored.group_size, restored.n_groups) == (4, 2)


def test_a_newer_format_is_refused(grouper):
    state = {**to_plain(grouper), "format": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match="Upgrade hypclf"):
        hypclf.LabelGrouper().__setstate__(state)


ELSEWHERE = """
import joblib, numpy as np, hypclf

for file, method, X, expected in joblib.load("cases"):
    load = hypclf.load if file.endswith(".hypclf") else joblib.load
    found = getattr(load(file), method)(X)
    np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=file)
    print(file)
"""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*unknown tokens")
def test_models_load_with_no_network_cache_or_gpu(models, demo, tiny_encoder, tmp_path):
    texts, y = demo.data[:64], demo.target[:64]
    template = clone(models["hypemo"][0]).set_params(encoder=str(tiny_encoder))
    grid = {"hypemoclassifier__learning_rate": [1e-3]}
    search = GridSearchCV(make_pipeline(template), grid, cv=2).fit(texts, y)

    cases = []
    for name, (model, X) in {**models, "search": (search, texts[:5])}.items():
        method = "predict_proba" if hasattr(model, "predict_proba") else "transform"
        writers = {"joblib": joblib.dump, "hypclf": hypclf.save}
        for suffix in ["joblib"] if model is search else writers:
            writers[suffix](model, tmp_path / f"{name}.{suffix}")
            cases.append((f"{name}.{suffix}", method, X, getattr(model, method)(X)))
    joblib.dump(cases, tmp_path / "cases")

    isolation = {
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path / "empty"),
        "CUDA_VISIBLE_DEVICES": "",
    }
    result = subprocess.run(
        [sys.executable, "-c", ELSEWHERE],
        cwd=tmp_path,
        env=os.environ | isolation,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.split() == [file for file, *_ in cases]
