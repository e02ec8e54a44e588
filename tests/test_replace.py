"""A file is replaced whole, and the next write clears what killed ones left."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import hypclf
from hypclf._replace import replacing

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")

WAITS_IN_ITS_WRITE = """
import pathlib, sys
from hypclf._replace import replacing

with replacing(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("theirs")
    print("writing", flush=True)
    sys.stdin.read()
"""


def start_writing(path):
    command = [sys.executable, "-c", WAITS_IN_ITS_WRITE, path]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"writing\n"
    return process


def write(path, text):
    with replacing(path) as draft:
        draft.write_text(text)


@pytest.mark.slow
def test_the_next_save_clears_what_twenty_killed_ones_left(tmp_path):
    path = tmp_path / "model"
    path.write_text("previous")
    processes = [start_writing(path) for _ in range(20)]
    for process in processes:
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    assert path.read_text() == "previous"
    assert len(list(tmp_path.glob("*.draft"))) == 20

    hypclf.save(hypclf.LabelGrouper(), path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_a_write_in_another_process_is_spared(tmp_path):
    path = tmp_path / "model"
    process = start_writing(path)
    write(path, "ours")
    process.communicate()
    assert path.read_text() == "theirs"
    assert list(tmp_path.iterdir()) == [path]


def test_threads_spare_each_others_drafts(tmp_path):
    path, texts = tmp_path / "model", [str(number) * 999 for number in range(100)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda text: write(path, text), texts))
    assert path.read_text() in texts
    assert list(tmp_path.iterdir()) == [path]


def test_nothing_of_the_users_is_taken_for_litter(tmp_path):
    path, backups = tmp_path / "model", tmp_path / ".hypclf-backup01"
    backups.mkdir()
    hypclf.save(hypclf.LabelGrouper(), backups / "model")
    for name in ".hypclf-settings", ".hypclf-mine.lock":
        (tmp_path / name).touch()
    before = set(tmp_path.rglob("*"))
    write(path, "new")
    assert set(tmp_path.rglob("*")) == before | {path}
