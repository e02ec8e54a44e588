"""Only an encoder's files are fetched, and one that fails is not taken to be absent."""

import hashlib
import io
import json
import os
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import huggingface_hub
import pytest
import safetensors.torch
import torch
from huggingface_hub import constants
from tiny_models import save_tiny_encoder

from hypclf import HypEmoClassifier
from hypclf._nn.pretrained import load_pretrained

NAME, COMMIT = "someone/tiny", "a" * 40
RECIPE = {
    "modules.json": [
        {"path": "", "type": "sentence_transformers.models.Transformer"},
        {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
        {"path": "2_Normalize", "type": "sentence_transformers.models.Normalize"},
    ],
    "sentence_bert_config.json": {"max_seq_length": 9},
    "1_Pooling/config.json": {"pooling_mode_cls_token": True},
    "config_sentence_transformers.json": {},
}


class Hub(BaseHTTPRequestHandler):
    """Serves the server's ``files`` as one model, but for those in ``failures``."""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        status, error, body = self.answer(unquote(urlsplit(self.path).path))
        self.send_response(status)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("Content-Length", len(body))
        if error:
            self.send_header("X-Error-Code", error)
        self.end_headers()
        return body

    def answer(self, path):
        files, failures = self.server.files, self.server.failures
        self.server.asked.append(path)
        if "/someone/gated" in path:
            return 403, "GatedRepo", b""
        if NAME not in path:
            return 404, "RepoNotFound", b""
        if path in failures:
            return failures[path], None, b""
        if path.startswith("/api/"):
            return 200, None, json.dumps(self.describe(path)).encode()
        file = path.split("/", 5)[5]
        if file in failures:
            return failures[file], None, b""
        if file not in files:
            return 404, "EntryNotFound", b""
        return 200, None, files[file]

    def describe(self, path):
        if "/tree/" not in path:
            return {"id": NAME, "sha": COMMIT, "siblings": []}
        if path.endswith("chat_templates"):
            return []
        return [
            {"type": "file", "path": name, "size": len(data), "oid": COMMIT}
            for name, data in self.server.files.items()
        ]

    def log_message(self, *unused):
        pass


@pytest.fixture(scope="module")
def plain_files(tmp_path_factory):
    folder = Path(save_tiny_encoder(tmp_path_factory.mktemp("plain"), "bert"))
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def hub(plain_files, tmp_path, monkeypatch):
    """A Hub on this machine, and an empty cache."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    recipe = {name: json.dumps(content).encode() for name, content in RECIPE.items()}
    server.files, server.failures, server.asked = plain_files | recipe, {}, []
    address = f"http://127.0.0.1:{server.server_port}"
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    # transformers keeps a client, and the client its first address.
    monkeypatch.setattr("transformers.utils.hub._hf_api", None)
    keep_to(server, monkeypatch)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    no_waiting = SimpleNamespace(sleep=lambda seconds: None)
    monkeypatch.setattr("huggingface_hub.utils._http.time", no_waiting)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


def keep_to(server, monkeypatch):
    """Refuse every other address before it is looked up, and list it on the server."""
    look_up, server.elsewhere = socket.getaddrinfo, []

    def look_up_the_server(host, port, *args, **kwargs):
        if (host, port) != server.server_address:
            server.elsewhere.append(host)
            raise socket.gaierror(f"The test reaches only its own server, not {host}.")
        return look_up(host, port, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_the_server)


def pooling():
    return load_pretrained(NAME)[2].pooling


def without_recipe(hub):
    hub.files = {name: data for name, data in hub.files.items() if name not in RECIPE}


@pytest.mark.parametrize("status", [503, 429])
@pytest.mark.parametrize("file", [*RECIPE, "tokenizer_config.json"])
def test_a_file_that_is_not_sent_is_an_error_until_it_is(hub, file, status):
    hub.failures[file] = status
    with pytest.raises(ValueError, match=f"lacks {file}.*try again"):
        load_pretrained(NAME)
    hub.failures.clear()
    assert pooling() == "cls"
    hub.failures[file] = status  # The cache now has it.
    assert pooling() == "cls"


@pytest.mark.parametrize("expected", ["cls", "mean"])
def test_offline_a_partial_cache_is_an_error_until_it_is_filled(
    hub, plain_files, monkeypatch, expected
):
    if expected == "mean":
        without_recipe(hub)
    for file in plain_files:
        huggingface_hub.hf_hub_download(NAME, file)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ValueError, match=f"modules.json.*`hf download {NAME}`"):
        load_pretrained(NAME)

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    huggingface_hub.snapshot_download(NAME)  # what that command calls
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert pooling() == expected


def test_a_cached_file_is_not_asked_for_again(hub):
    load_pretrained(NAME)
    assert any(path.endswith("modules.json") for path in hub.asked)
    hub.asked.clear()
    assert pooling() == "cls"
    assert not [path for path in hub.asked if path.endswith(tuple(hub.files))]


def test_a_cached_model_loads_when_the_hub_will_not_name_its_commit(hub):
    load_pretrained(NAME)
    hub.failures[f"/api/models/{NAME}"] = 429
    assert pooling() == "cls"


def test_a_mirrors_plain_404_says_that_a_file_is_absent(hub):
    hub.failures["modules.json"] = 404
    assert pooling() == "mean"


def test_a_file_that_is_known_to_be_absent_needs_no_answer(hub, monkeypatch):
    without_recipe(hub)
    assert pooling() == "mean"
    hub.failures["modules.json"] = 503
    assert pooling() == "mean"
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert pooling() == "mean"


@pytest.mark.parametrize(
    ("name", "offline", "message"),
    [
        ("someone/robreta", False, "spelling"),
        ("someone/gated", False, "is a gated model"),
        ("someone/robreta", True, "network"),
    ],
)
def test_a_misspelt_name_is_told_from_no_network(
    hub, monkeypatch, name, offline, message
):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
    with pytest.raises(ValueError, match=f"'{name}'.*{message}") as caught:
        load_pretrained(name)
    assert isinstance(caught.value.__cause__, OSError)


def with_pickled_weights(files):
    weights, file = safetensors.torch.load(files.pop("model.safetensors")), io.BytesIO()
    torch.save(weights, file)
    files["pytorch_model.bin"] = file.getvalue()


def naming_a_kernel(files):
    kernel = {"attn_implementation": "kernels-community/flash-attn2"}
    files["config.json"] = json.dumps(
        json.loads(files["config.json"]) | kernel
    ).encode()


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("edit", [dict, with_pickled_weights, naming_a_kernel])
def test_a_fit_asks_for_nothing_but_the_encoders_files(
    hub, texts, labels, edit, monkeypatch, tmp_path
):
    edit(hub.files)
    # As on a new machine, where telemetry is on and has cached nothing.
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(constants, "AGENT_HARNESSES_PATH", str(tmp_path / "agents"))
    monkeypatch.setattr("huggingface_hub.utils._detect_agent._registry", None)
    environment, threads = dict(os.environ), set(threading.enumerate())
    clf = HypEmoClassifier(encoder=NAME, max_epochs=1, max_length=9)
    clf.fit(texts[:16], labels[:16]).predict(texts[:16])
    for thread in set(threading.enumerate()) - threads:
        if not thread.daemon:
            thread.join()

    own = rf"/{NAME}/resolve/.*|/api/models/{NAME}(/(revision|tree)/.*)?"
    assert hub.asked
    assert [path for path in hub.asked if not re.fullmatch(own, path)] == []
    assert hub.elsewhere == []
    assert os.environ == environment
    assert not constants.HF_HUB_DISABLE_TELEMETRY
