import hashlib
import json
import threading
from collections import Counter
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

from hypclf.datasets import (
    _goemotions,
    _valueeval,
    fetch_goemotions,
    fetch_valueeval,
    load_demo_emotions,
)

FILES = {
    "train.tsv": b'NA\t2\ta\n"Say ""hi"""\t0,17\tb\n007\t27\tc\nnull\t25\td\n',
    "arguments-test.tsv": (
        b"Argument ID\tConclusion\tStance\tPremise\n"
        b'A1\t"Free" tea\tagainst\t"It is \xc2\xa35\n'
        b"A2\tNone\tin favor of\tN/A\n"
    ),
    "labels-test.tsv": b"Argument ID\tFace\tHumility\nA2\t0\t1\nA1\t1\t0\n",
    "value-categories.json": json.dumps(
        {"Face": {"Be known": [], "Be liked": []}, "Humility": {"Be modest": []}}
    ).encode(),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.removeprefix("/")
        self.server.requested.append(name)
        body = self.server.files.get(name)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(FILES[name])))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    """Serve FILES on loopback, in place of the makers' sites."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requested = dict(FILES), []
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    url = f"http://127.0.0.1:{server.server_port}/"
    hashes = {name: hashlib.sha256(body).hexdigest() for name, body in FILES.items()}
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for module in (_goemotions, _valueeval):
        source = replace(module.SOURCE, url=url, hashes=hashes)
        monkeypatch.setattr(module, "SOURCE", source)
    yield server
    server.shutdown()
    server.server_close()
    thread.join()


def test_the_demo_is_balanced_and_rarely_names_its_labels():
    demo = load_demo_emotions()
    assert Counter(demo.target) == dict.fromkeys(demo.hierarchy.leaves, 40)
    assert demo.target_names == sorted(demo.hierarchy.leaves)
    assert len(set(demo.data)) == 320
    X, y = load_demo_emotions(return_X_y=True)
    assert sum(label in text.lower() for text, label in zip(X, y, strict=True)) < 16


def test_goemotions_keeps_texts_that_look_like_other_things(server, tmp_path):
    X, Y = fetch_goemotions(data_home=tmp_path, return_X_y=True)
    assert X == ["NA", 'Say "hi"', "007", "null"]
    assert Y.shape == (4, 28)
    assert [Y.columns[row == 1].tolist() for row in Y.to_numpy()] == [
        ["anger"],
        ["admiration", "joy"],
        ["neutral"],
        ["sadness"],
    ]


def test_single_label_leaves_out_neutral_and_mixed_rows(server, tmp_path):
    bunch = fetch_goemotions(single_label=True, data_home=str(tmp_path))
    assert bunch.data == ["NA", "null"]
    assert bunch.target.tolist() == ["anger", "sadness"]
    assert "neutral" not in bunch.target_names


def test_valueeval_keeps_quotes_and_pairs_rows_by_id(server, tmp_path):
    bunch = fetch_valueeval(subset="test", data_home=tmp_path)
    assert bunch.data.to_dict("list") == {
        "Premise": ['"It is £5', "N/A"],
        "Stance": ["against", "in favor of"],
        "Conclusion": ['"Free" tea', "None"],
    }
    assert bunch.target.to_dict("list") == {"Face": [1, 0], "Humility": [0, 1]}
    assert bunch.groups.tolist() == ['"Free" tea', "None"]
    assert bunch.label_descriptions["Face"] == "Face (be known, be liked)"
    X, Y = fetch_valueeval(subset="test", data_home=tmp_path, return_X_y=True)
    pd.testing.assert_frame_equal(X, bunch.data)
    pd.testing.assert_frame_equal(Y, bunch.target)


def test_a_file_is_downloaded_once_into_the_cache(server, tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / name)
    fetch_goemotions()
    fetch_goemotions()
    assert server.requested == ["train.tsv"]
    assert (tmp_path / "hypclf/goemotions/train.tsv").read_bytes() == FILES["train.tsv"]


@pytest.mark.parametrize(
    "body",
    [None, FILES["train.tsv"][:9], FILES["train.tsv"].upper()],
    ids=["absent", "cut short", "altered"],
)
def test_a_broken_download_leaves_no_file(server, tmp_path, body):
    server.files["train.tsv"] = body
    with pytest.raises(OSError, match=r"(?s)Could not download.*put it at"):
        fetch_goemotions(data_home=tmp_path)
    assert not list((tmp_path / "goemotions").iterdir())


def test_a_file_that_differs_is_refused_and_left_alone(server, tmp_path):
    path = tmp_path / "goemotions" / "train.tsv"
    path.parent.mkdir()
    path.write_text("my own rows")
    with pytest.raises(ValueError, match="not the published file"):
        fetch_goemotions(data_home=tmp_path)
    assert path.read_text() == "my own rows"
    assert not server.requested


@pytest.mark.parametrize("fetch", [fetch_goemotions, fetch_valueeval])
def test_an_unknown_subset_is_refused(server, tmp_path, fetch):
    with pytest.raises(ValueError, match=r"subset.*'validation'.*Got 'dev'"):
        fetch(subset="dev", data_home=tmp_path)


@pytest.fixture
def public_home(data_dir, monkeypatch):
    """The public files, with downloads ruled out."""
    monkeypatch.setattr("pooch.retrieve", lambda url, **_: pytest.fail(f"needs {url}"))
    return data_dir


@pytest.mark.parametrize(
    ("subset", "n_rows", "n_single"),
    [("train", 43410, 23485), ("validation", 5426, 2956), ("test", 5427, 2984)],
)
def test_goemotions_has_the_published_rows(public_home, subset, n_rows, n_single):
    names = (public_home / "goemotions" / "emotions.txt").read_text().split()
    bunch = fetch_goemotions(subset=subset, data_home=public_home)
    assert len(bunch.data) == len(bunch.target) == n_rows
    assert bunch.target_names == bunch.target.columns.tolist() == names
    assert all(name in bunch.hierarchy for name in names)
    single = fetch_goemotions(subset=subset, single_label=True, data_home=public_home)
    assert len(single.data) == len(single.target) == n_single


@pytest.mark.parametrize(
    ("subset", "n_rows"), [("train", 5393), ("validation", 1896), ("test", 1576)]
)
def test_valueeval_has_the_published_rows(public_home, subset, n_rows):
    bunch = fetch_valueeval(subset=subset, data_home=public_home)
    assert bunch.data.shape == (n_rows, 3)
    assert bunch.target.shape == (n_rows, 20)
    assert bunch.target.isin([0, 1]).all(axis=None)
    assert list(bunch.label_descriptions) == bunch.target_names
    assert all(name in bunch.hierarchy for name in bunch.target_names)
