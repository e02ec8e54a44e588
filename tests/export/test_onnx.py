import json
import os
import runpy
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from tiny_models import LABELS, make_texts, save_tiny_encoder

import hypclf
from hypclf import BackoffClassifier, GroupedBertClassifier, HypEmoClassifier, serving
from hypclf._export import onnx
from hypclf._nn.encoder import PACKED_MODELS
from hypclf.inspection import top_labels
from hypclf.serving import OnnxClassifier

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(truncated|unknown tokens|jit.script)"
)

X, y = make_texts(96)
NEW = [*make_texts(40, seed=1)[0], "", " \r\n", "so sad " * 9000, "[PAD] \ud83d glad"]
TREE = {"root": {"warm": ["glad", "proud"], "cold": ["sad", "cross"]}}
WITH_BRANCHES = [
    [label, "warm" if label in ("glad", "proud") else "cold"] for label in y
]
QUICK = {"max_epochs": 2, "learning_rate": 3e-3, "device": "cpu", "random_state": 0}


def hypemo(**params):
    return HypEmoClassifier(TREE).set_params(embedder__max_iter=2, **params)


# Between them: every packed architecture and one other, every loss and every pooling.
CASES = {
    "bert": (hypemo(pooling="mean"), y),
    "roberta": (hypemo(loss="hypemo", pooling="cls"), y),
    "xlm-roberta": (hypemo(loss="euclidean", pooling="max", n_trainable_layers=0), y),
    "distilbert": (hypemo(loss="cross_entropy", pooling="last"), WITH_BRANCHES),
    "electra": (GroupedBertClassifier(), WITH_BRANCHES),
    "modernbert": (GroupedBertClassifier(loss="cross_entropy", head_init="random"), y),
    "mpnet": (hypemo(), y),
    "albert": (
        GroupedBertClassifier(n_trainable_layers=0),
        [len(label) for label in y],
    ),
}


def assert_alike(served, estimator, X):
    for rows in X, X[:1], X[-3:]:
        for method in "predict_proba", "score_samples":
            found, expected = (getattr(m, method)(rows) for m in (served, estimator))
            np.testing.assert_allclose(found, expected, atol=1e-4)
        assert served.predict(rows).tolist() == estimator.predict(rows).tolist()
    assert served.classes_.tolist() == estimator.classes_.tolist()


def test_every_packed_architecture_is_exported():
    assert len(CASES.keys() - {"albert"}) == len(PACKED_MODELS)


@pytest.mark.parametrize("model_type", CASES)
def test_float32_agrees_with_the_estimator(tmp_path, model_type):
    clf, target = CASES[model_type]
    clf.set_params(encoder=save_tiny_encoder(tmp_path / "encoder", model_type), **QUICK)
    clf.fit(X, target)
    if model_type == "distilbert":  # So that a branch is on only through its label.
        clf.threshold_ = np.where(np.isin(clf.label_names_, LABELS), 0.3, 0.999)
    report = hypclf.export_onnx(clf, tmp_path / "out")
    assert report["agreement"] == 1
    assert report["max_difference"] < 1e-4
    assert_alike(OnnxClassifier(tmp_path / "out"), clf, NEW)


TABLE = pd.DataFrame({"title": X, "stance": "so", "body": X[::-1]})


@pytest.fixture(scope="module")
def of_table(tiny_encoder, tmp_path_factory):
    """A classifier of three columns, and its export."""
    clf = hypemo(encoder=tiny_encoder, max_length=12, **QUICK).fit(TABLE, y)
    folder = tmp_path_factory.mktemp("table")
    hypclf.export_onnx(clf, folder, X_check=pa.Table.from_pandas(TABLE))
    return clf, OnnxClassifier(folder)


def test_long_columns_agree(of_table):
    clf, served = of_table
    assert_alike(served, clf, TABLE.assign(stance=["", *["very " * 30] * 95]))


def test_a_model_from_names_is_exported_for_the_columns_of_its_check(
    tiny_encoder, tmp_path
):
    clf = hypemo(encoder=tiny_encoder, classes="leaves", **QUICK).fit([], [])
    hypclf.export_onnx(clf, tmp_path, X_check=TABLE)
    assert_alike(OnnxClassifier(tmp_path), clf, TABLE)
    assert len(clf.predict(X)) == len(X)  # The estimator still takes any.


def test_rows_of_json_are_served_by_their_keys(of_table):
    clf, served = of_table
    rows = TABLE[TABLE.columns[::-1]].to_dict("records")
    np.testing.assert_allclose(
        served.predict_proba(rows), clf.predict_proba(TABLE), atol=1e-4
    )
    del rows[1]["body"]
    with pytest.raises(ValueError, match=r"row 1 is.*None"):
        served.predict(rows)


def dataset(columns):
    return pytest.importorskip("datasets").Dataset.from_dict(columns)


def arrow_categories(columns):
    return pa.table({k: pa.array(v).dictionary_encode() for k, v in columns.items()})


def pandas_strings(columns):
    return pd.DataFrame(columns, dtype="string[pyarrow]")


TABLES = [
    pandas_strings,
    pl.DataFrame,
    pa.table,
    pa.record_batch,
    arrow_categories,
    dataset,
]


@pytest.mark.parametrize("make", TABLES)
def test_any_table_is_served_and_its_columns_are_checked(of_table, make):
    clf, served = of_table
    columns = TABLE.to_dict("list")
    found = served.predict_proba(make(columns))
    np.testing.assert_allclose(found, clf.predict_proba(TABLE), atol=1e-4)
    with pytest.raises(ValueError, match="should have the columns"):
        served.predict(make(dict(reversed(columns.items()))))
    with pytest.raises(ValueError, match="only strings; row 1 "):
        served.predict(make(columns | {"body": ["so", None, *X[2:]]}))


@pytest.mark.parametrize("make", TABLES)
def test_any_column_is_served(exported, make):
    served, table = OnnxClassifier(exported), make({"text": X})
    column = table["text"]
    for texts in table, column, getattr(column, "values", column):
        np.testing.assert_array_equal(
            served.predict_proba(texts), served.predict_proba(X)
        )


@pytest.fixture(scope="module")
def careful(tiny_encoder):
    inner = FrozenEstimator(hypemo(encoder=tiny_encoder, **QUICK).fit(X, y))
    texts, labels = make_texts(200, seed=2)
    labels[:30] = np.roll(labels[:30], 1)
    return BackoffClassifier(inner, coverage=0.88, reject_fraction=0.1).fit(
        texts, labels
    )


@pytest.fixture(scope="module")
def exported(careful, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "router"
    hypclf.export_onnx(careful, folder)
    return folder


@pytest.fixture
def folder(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "router")


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def test_a_back_off_gives_every_kind_of_answer(careful, exported):
    texts = [*NEW, *make_texts(300, seed=3)[0], "glad sad", "glad proud"]
    assert {"unknown", "glad"} < set(careful.predict(texts))
    assert {"warm", "cold", "abstain"} & set(careful.predict(texts))
    assert_alike(OnnxClassifier(exported), careful, texts)


def test_int8_is_near_and_replaces_an_export_but_not_other_files(careful, folder):
    (folder / "app.py").write_text("mine")
    report = hypclf.export_onnx(careful, folder, precision="int8", X_check=X)
    found = OnnxClassifier(folder).predict_proba(X)
    assert report["max_difference"] == np.abs(found - careful.predict_proba(X)).max()
    assert 1e-4 < report["max_difference"] < 0.1
    assert report["agreement"] > 0.95
    assert (folder / "app.py").read_text() == "mine"


@pytest.fixture
def quick_graph(exported, monkeypatch):
    """Copy the graph that was traced before, in place of tracing one."""

    def copy(model, path, precision, outputs):
        shutil.copy(exported / serving.GRAPH, path)

    monkeypatch.setattr(onnx, "write_graph", copy)


@pytest.mark.usefixtures("quick_graph")
def test_a_graph_that_disagrees_leaves_the_earlier_folder(tiny_encoder, folder):
    before, other = contents(folder), hypemo(encoder=tiny_encoder, max_epochs=1)
    with pytest.raises(ValueError, match="differ from the estimator's"):
        hypclf.export_onnx(other.fit(X, y), folder)
    assert contents(folder) == before


@pytest.mark.usefixtures("quick_graph")
def test_an_interrupted_move_leaves_a_folder_that_serves(careful, folder, monkeypatch):
    def replace(source, target):
        if target == folder / serving.TOKENIZER:
            raise KeyboardInterrupt
        return source.rename(target)

    names = contents(folder).keys()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        with pytest.raises(KeyboardInterrupt):
            hypclf.export_onnx(careful.estimator, folder)
    assert_alike(OnnxClassifier(folder), careful.estimator, NEW)

    hypclf.export_onnx(careful, folder)
    assert_alike(OnnxClassifier(folder), careful, NEW)
    assert contents(folder).keys() == names


@pytest.mark.usefixtures("quick_graph")
def test_a_users_own_file_is_not_overwritten(careful, tmp_path):
    (tmp_path / "requirements.txt").write_text("mine")
    with pytest.raises(ValueError, match=r"its own requirements\.txt"):
        hypclf.export_onnx(careful, tmp_path)
    assert contents(tmp_path) == {"requirements.txt": b"mine"}


def test_what_cannot_be_exported_is_refused_with_the_reason(careful, tmp_path):
    features = hypemo(encoder="precomputed", max_epochs=1).fit(np.eye(4), LABELS)
    for estimator, error, message in [
        (features, ValueError, "has no encoder"),
        (hypemo(), NotFittedError, "not fitted"),
        (hypclf.LabelGrouper().fit(np.eye(4)), TypeError, "got a LabelGrouper"),
        (make_pipeline(FunctionTransformer(), careful), TypeError, "is Python code"),
    ]:
        with pytest.raises(error, match=message):
            hypclf.export_onnx(estimator, tmp_path / "out")
    with pytest.raises(ValueError, match="precision"):
        hypclf.export_onnx(careful, tmp_path / "out", precision="int4")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [serving.SETTINGS, serving.GRAPH, serving.TOKENIZER])
def test_a_damaged_folder_is_named(folder, name):
    whole = (folder / name).read_bytes()
    for damaged in whole[:-9], whole.replace(b"0", b"1"):
        (folder / name).write_bytes(damaged)
        with pytest.raises(ValueError, match="is damaged"):
            OnnxClassifier(folder)
    (folder / name).unlink()
    with pytest.raises(ValueError, match=name):
        OnnxClassifier(folder)


def test_a_newer_folder_asks_for_an_upgrade(folder):
    (folder / serving.SETTINGS).write_text(json.dumps({"format": 99}))
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        OnnxClassifier(folder)


def test_a_pending_export_supersedes_the_files_beside_it(careful, exported, folder):
    shutil.copytree(exported, folder / serving.PENDING)
    (folder / serving.GRAPH).unlink()
    assert_alike(OnnxClassifier(folder), careful, X)


WATCH_IMPORTS = """
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime"):
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)  # before it is loaded
sys.addaudithook(watch)
import hypclf.serving
"""
SERVE = "hypclf.serving.OnnxClassifier('router')"
EXPORT = "hypclf.export_onnx(hypclf.load('model'), 'again')"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "own", "expected"),
    [(SERVE, None, "1"), (SERVE, "0", "0"), (EXPORT, None, "1")],
)
def test_onnxruntime_is_told_to_send_no_reports(careful, folder, call, own, expected):
    hypclf.save(careful, folder.parent / "model")
    env = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    if own:
        env["ORT_DISABLE_TELEMETRY"] = own
    command = [sys.executable, "-c", WATCH_IMPORTS + call]
    printed = subprocess.check_output(command, cwd=folder.parent, env=env, text=True)
    assert printed.strip() == expected


def test_opening_a_folder_runs_none_of_its_code(folder):
    (folder / "serving" / "__init__.py").write_text("raise SystemExit")
    assert OnnxClassifier(folder).predict(["so glad"]).shape == (1,)


@pytest.mark.parametrize("texts", ["one text", [[]], ["fine", None], [["a", "pair"]]])
def test_bad_texts_are_refused(exported, texts):
    with pytest.raises(ValueError, match="X should"):
        OnnxClassifier(exported).predict(texts)


def test_the_web_app_answers_several_threads(careful, exported, monkeypatch):
    testclient = pytest.importorskip("fastapi.testclient")
    monkeypatch.setenv("MODEL", str(exported))
    monkeypatch.setitem(sys.modules, "serving", serving)
    app = runpy.run_path(Path(__file__).parents[2] / "examples" / "serve.py")["app"]
    expected = careful.predict(X).tolist()
    with testclient.TestClient(app) as client, ThreadPoolExecutor(8) as pool:
        replies = pool.map(
            lambda i: client.post("/predict", json={"texts": X[i:]}), range(48)
        )
        for start, reply in enumerate(replies):
            assert reply.json() == {"labels": expected[start:]}
        reply = client.post("/suggest", json={"texts": X[:2]})
        assert reply.json() == {"suggestions": OnnxClassifier(exported).suggest(X[:2])}
        assert client.post("/predict", json={"texts": []}).status_code == 422


ELSEWHERE = """
import importlib.util, json, sys
from serving import OnnxClassifier
assert not any(map(importlib.util.find_spec, ["hypclf", "torch", "sklearn"]))
model, texts = OnnxClassifier("."), sys.argv[1:]
print(json.dumps([model.predict(texts).tolist(), model.suggest(texts, k=1)]))
"""


@pytest.mark.slow
def test_the_requirements_alone_are_enough(careful, folder, tmp_path):
    builder = venv.EnvBuilder(with_pip=True)
    builder.create(tmp_path / "env")
    python = builder.ensure_directories(tmp_path / "env").env_exe
    install = [python, "-m", "pip", "install", "--quiet", "-r", "requirements.txt"]
    subprocess.run(install, cwd=folder, check=True)
    printed = subprocess.check_output([python, "-E", "-c", ELSEWHERE, *X], cwd=folder)
    answers, lines = json.loads(printed)
    assert answers == careful.predict(X).tolist()
    assert [line["title"] for line in lines] == top_labels(careful, X)[
        "label_1"
    ].tolist()


@pytest.mark.parametrize("several", [False, True])
def test_an_export_keeps_merges_and_corrections(tiny_encoder, tmp_path, several):
    def as_y(labels):
        return [{label} for label in labels] if several else labels

    clf = GroupedBertClassifier(encoder=tiny_encoder, warm_start=True, **QUICK)
    clf.fit(X, as_y(y)).fit(["so proud"], as_y(["sad"]), crosswalk={"glad": "proud"})
    correction = clf.module_.head.correction
    assert len(correction.labels) > correction.n_labels  # The merged label has two.

    hypclf.export_onnx(clf, tmp_path)
    served, texts = OnnxClassifier(tmp_path), [*NEW[:40], "so proud"]
    np.testing.assert_allclose(
        served.predict_proba(texts), clf.predict_proba(texts), atol=1e-4
    )
    np.testing.assert_array_equal(served.predict(texts), clf.predict(texts))
