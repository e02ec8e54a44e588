import io
import sys

import pytest

from hypclf._training import callbacks as progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def fit_on_a_terminal(classifier, texts, labels, monkeypatch):
    monkeypatch.setattr(progress, "_BAR_DELAY", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_REDRAWS", 0)

    def fit(**params):
        monkeypatch.setattr(sys, "stderr", Terminal())
        classifier.set_params(**params).fit(texts, labels, X_val=texts, y_val=labels)
        return sys.stderr.getvalue()

    return fit


def test_one_bar_shows_loss_score_and_time_left(fit_on_a_terminal):
    shown = fit_on_a_terminal()
    last = next(line for line in reversed(shown.split("\r")) if "epoch" in line)
    assert all(word in last for word in ("epoch 4/4", "loss", "score", "left"))
    assert "\n" not in shown


def test_a_frozen_encoder_shows_its_progress(fit_on_a_terminal):
    assert "encoding 100%" in fit_on_a_terminal(n_trainable_layers=0)


def test_verbose_0_is_silent(fit_on_a_terminal):
    assert fit_on_a_terminal(verbose=0) == ""


def test_workers_show_no_bar(fit_on_a_terminal, monkeypatch):
    monkeypatch.setattr(progress, "worker_number", lambda: 1)
    assert fit_on_a_terminal() == ""


def test_verbose_2_logs_each_epoch(classifier, texts, labels, capsys):
    classifier.set_params(verbose=2).fit(texts, labels)
    lines = capsys.readouterr().out.splitlines()
    assert [line[:9] for line in lines] == [f"epoch {i}/4" for i in (1, 2, 3, 4)]
