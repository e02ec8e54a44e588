"""Each benchmark runs on tiny inputs, and records what its tables look for."""

import importlib.util
import subprocess
import sys

import pytest

# Each kind of model, and each kind of rows, once.
SOME_EXPERIMENTS = (
    r"^(clinc150/(5|0.*)|empathetic_dialogues/all|valueeval/(300|all/paper.*)|tib/0)"
    r"(/|$)|banking77/5/(hypclf|modernbert)"
)
# Each script's options, the peers that it needs, and the tables that it fills.
SCRIPTS = {
    "quality": (
        ["--only", SOME_EXPERIMENTS],
        ["setfit"],
        ["results", "base_size", "structure", "papers", "kinds_of_label", "tagging"],
    ),
    "backoff": ([], [], ["backoff", "unknown"]),
    "choosing": (["--seeds", "1"], [], ["choosing"]),
    "codebooks": ([], [], ["codebooks"]),
    "deploying": (["--only", "clinc150"], ["model2vec"], ["serving", "cascade"]),
    "embedder": ([], [], ["embedder"]),
    "languages": ([], [], ["languages", "spelling"]),
    "mislabelled": (["--seeds", "1"], ["cleanlab"], ["mislabelled"]),
    "scaling": ([], [], ["scaling"]),
    "selective": ([], [], ["selective"]),
    "speed": ([], ["accelerate"], ["epoch"]),
    "time_to_accuracy": ([], ["accelerate"], ["time_to_accuracy"]),
    "updates": ([], [], ["updates"]),
    "voting": ([], [], ["voting"]),
}


@pytest.fixture
def folder(request):
    return request.config.rootpath / "examples" / "benchmarks"


def test_no_script_is_left_out(folder):
    scripts = [
        p.stem for p in folder.glob("*.py") if "make_parser(__doc__)" in p.read_text()
    ]
    assert sorted(scripts) == sorted(SCRIPTS)


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_fills_its_tables(script, folder, tmp_path):
    import publish

    options, peers, tables = SCRIPTS[script]
    if missing := [peer for peer in peers if not importlib.util.find_spec(peer)]:
        pytest.skip(f"the benchmarks extra has {missing}")
    command = [
        sys.executable,
        folder / f"{script}.py",
        "--tiny",
        "--work-dir",
        tmp_path,
    ]
    subprocess.run([*command, *options], check=True)

    records = publish.Records(publish.read(tmp_path / "test.jsonl"))
    for table in tables:
        _header, _rule, *rows = publish.markdown(table, records).splitlines()
        assert rows, table
    for table in publish.TABLES:
        publish.markdown(table, records)
    assert records.used == records.runs.keys()


@pytest.mark.parametrize(
    ("name", "sizes", "n_labels"),
    [
        ("banking77", [8622, 1540, 3080], 77),
        ("clinc150", [15000, 3000, 4500], 150),
        ("naics", [14253, 2000, 3000], 1063),
        ("empathetic_dialogues", [17802, 2761, 2541], 32),
        ("goemotions", [23485, 2956, 2984], 27),
        ("goemotions_multilabel", [43410, 5426, 5427], 28),
        ("valueeval", [5393, 1896, 1576], 20),
        ("tib", [5000, 1500, 1500], 435),
    ],
)
def test_a_data_set_is_read_whole(name, sizes, n_labels, data_dir):
    from tasks import READERS

    task = READERS[name](data_dir)
    splits = task.train, task.validation, task.test
    assert (
        [len(split.X) for split in splits]
        == [len(split.y) for split in splits]
        == sizes
    )
    assert len({label for split in splits for label in split.y}) == n_labels
    few = task.few_rows(1, seed=0)
    assert (
        len(few.X) == len(few.y) == (1 if task.is_multilabel else len({*task.train.y}))
    )
