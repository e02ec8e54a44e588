import pytest


@pytest.fixture(autouse=True)
def scripts_are_importable(request, monkeypatch):
    monkeypatch.syspath_prepend(request.config.rootpath / "examples" / "benchmarks")
