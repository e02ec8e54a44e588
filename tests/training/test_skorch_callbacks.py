"""skorch's stock callbacks do what its documentation says."""

import threading
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.metrics import f1_score, log_loss
from skorch import callbacks as stock
from tiny_models import make_texts

from hypclf import HypEmoClassifier
from hypclf._nn.encoder import Encoder

X, y = make_texts(96)
X_VAL, Y_VAL = make_texts(300, seed=1)
Y_VAL[:90] = np.roll(Y_VAL[:90], 1)  # A surer model has a higher loss on these.
QUERY = "encoder.model.encoder.layer.0.attention.self.query.weight"


@pytest.fixture
def fit(tiny_encoder, tree):
    def fit(*callbacks, y=y, y_val=Y_VAL, **params):
        clf = HypEmoClassifier(
            tree,
            encoder=tiny_encoder,
            loss="cross_entropy",
            max_epochs=4,
            batch_size=16,
            learning_rate=1e-2,
            lr_schedule="constant",
            warmup_fraction=0,
            precision="float32",
            random_state=0,
            skorch_callbacks=list(callbacks),
        )
        clf.set_params(embedder__max_iter=1, **params)
        return clf.fit(X, y, X_val=X_VAL, y_val=y_val)

    return fit


def column(clf, key):
    return [row[key] for row in clf.history_]


def as_matrix(labels):
    names = ["cross", "glad", "proud", "sad"]
    return np.equal.outer(labels, names).astype(int), names


def raw_proba(clf, texts):
    uncalibrated = clf.decision_function(texts) * clf.temperature_
    return torch.tensor(uncalibrated).softmax(dim=1).numpy()


class SecondIsBest(stock.Callback):
    def on_epoch_end(self, net, **kwargs):
        net.history.record("merit", abs(len(net.history) - 2))
        net.history.record("merit_best", len(net.history) <= 2)


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("own_stop", [False, True])
@pytest.mark.parametrize("chooser", ["EarlyStopping", "Checkpoint"])
def test_load_best_gives_the_whole_model_of_that_epoch(
    fit, tmp_path, chooser, own_stop, multilabel
):
    data = {}
    if multilabel:
        data["y"], data["label_names"] = as_matrix(y)
        data["y_val"] = as_matrix(Y_VAL)[0]
    callback = stock.EarlyStopping("merit", patience=2, load_best=True)
    if chooser == "Checkpoint":
        callback = stock.Checkpoint("merit_best", dirname=tmp_path, load_best=True)
    clf = fit(SecondIsBest(), callback, max_epochs=9, early_stopping=own_stop, **data)
    expected = fit(max_epochs=2, **data)
    assert clf.best_epoch_ == 2
    np.testing.assert_allclose(  # This holds the temperature or the thresholds too.
        clf.decision_function(X), expected.decision_function(X), atol=1e-4
    )


def test_early_stopping_stops_and_says_so(fit, capsys):
    clf = fit(SecondIsBest(), stock.EarlyStopping("merit", patience=2), max_epochs=9)
    assert len(clf.history_) == clf.best_epoch_ == 4
    assert "Stopping since merit" in capsys.readouterr().out


def test_a_callback_can_end_the_training(fit):
    class Enough(stock.Callback):
        def on_batch_end(self, net, **kwargs):
            net.stopped_ = net.step_ >= 8

    assert column(fit(Enough()), "train_batch_count") == [6, 6]


def test_checkpoint_saves_the_epoch_of_the_lowest_validation_loss(fit, tmp_path):
    clf = fit(stock.Checkpoint(dirname=tmp_path))
    losses = column(clf, "valid_loss")
    assert column(clf, "event_cp") == (losses == np.minimum.accumulate(losses)).tolist()
    assert np.argmin(losses) < 3
    clf.module_.load_state_dict(torch.load(tmp_path / "params.pt"))
    assert log_loss(Y_VAL, raw_proba(clf, X_VAL)) == pytest.approx(min(losses), 1e-4)


def test_load_init_state_goes_on_from_a_train_end_checkpoint(fit, tmp_path):
    end = stock.TrainEndCheckpoint(dirname=tmp_path)
    first = fit(end, stock.LoadInitState(end), max_epochs=3)
    second = fit(end, stock.LoadInitState(end), max_epochs=2)
    assert column(second, "epoch") == [1, 2, 3, 4, 5]
    assert column(second, "train_loss")[:3] == column(first, "train_loss")
    assert second.history_[3]["train_loss"] < first.history_[1]["train_loss"]
    assert second.best_epoch_ == 5


@pytest.mark.parametrize("n_trainable_layers", [None, 0])
@pytest.mark.parametrize("use_caching", [True, False])
def test_scoring_callbacks_score_the_validation_rows(
    fit, use_caching, n_trainable_layers
):
    clf = fit(
        stock.EpochScoring("neg_log_loss", use_caching=use_caching),
        stock.BatchScoring("accuracy", use_caching=use_caching),
        stock.PassthroughScoring("valid_batch_size"),
        n_trainable_layers=n_trainable_layers,
    )
    last = clf.history_[-1]
    expected = log_loss(Y_VAL, raw_proba(clf, X_VAL))
    assert last["neg_log_loss"] == pytest.approx(-expected, abs=1e-5)
    assert last["accuracy"] == pytest.approx(clf.score(X_VAL, Y_VAL))
    assert last["valid_batch_size"] == pytest.approx((256**2 + 44**2) / 300)


def test_scoring_callbacks_score_the_training_rows(fit):
    options = {"on_train": True, "lower_is_better": False}
    clf = fit(
        stock.EpochScoring("neg_log_loss", name="during", **options),
        stock.EpochScoring("neg_log_loss", name="after", use_caching=False, **options),
        micro_batch_size=5,
    )
    last = clf.history_[-1]
    assert last["during"] == pytest.approx(-last["train_loss"], abs=1e-5)
    assert last["after"] == pytest.approx(-log_loss(y, raw_proba(clf, X)), abs=1e-5)


def test_scoring_callbacks_take_several_labels(fit):
    (Y, names), Y_val = as_matrix(y), as_matrix(Y_VAL)[0]
    scoring = stock.EpochScoring("f1_micro")
    clf = fit(scoring, y=Y, y_val=Y_val, label_names=names, threshold=0.5)
    expected = f1_score(Y_val, clf.predict(X_VAL), average="micro")
    assert clf.history_[-1]["f1_micro"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"policy": "StepLR", "step_size": 1, "gamma": 0.1}, [1, 0.1, 0.01]),
        (
            {"policy": "ExponentialLR", "gamma": 0.5, "step_every": "batch"},
            [2**-5, 2**-11, 2**-17],
        ),
        (
            {"policy": "ReduceLROnPlateau", "monitor": "epoch", "patience": 0},
            [1, 1, 0.1],
        ),
        ({"max_lr": 1e-2, "min_lr": 0, "base_period": 2}, [1, 0.5, 0]),
    ],
)
@pytest.mark.parametrize("interrupted", [False, True])
def test_a_scheduler_sets_the_rate(fit, tmp_path, settings, expected, interrupted):
    class CtrlC(stock.Callback):
        def on_epoch_begin(self, net, **kwargs):
            if len(net.history) == 2:
                raise KeyboardInterrupt

    run = partial(
        fit, stock.LRScheduler(**settings), max_epochs=3, lr_schedule="linear"
    )
    if interrupted:
        run = partial(run, checkpoint_dir=tmp_path)
        with pytest.raises(KeyboardInterrupt):
            run(CtrlC())
    rates = np.array(column(run(), "learning_rate"))
    np.testing.assert_allclose(rates / 1e-2, expected, atol=1e-9)


def moved(clf, name):
    start = Encoder.from_pretrained(clf.encoder, pooling="mean", max_length=99)
    before = start.state_dict()[name.removeprefix("encoder.")]
    return not torch.equal(before, clf.module_.state_dict()[name].cpu())


def test_a_freezer_keeps_weights_as_they_were(fit):
    words = "encoder.model.embeddings.word_embeddings.weight"
    clf = fit(stock.Freezer([QUERY, words]))
    assert not moved(clf, QUERY)
    assert not moved(clf, words)
    assert moved(clf, QUERY.replace("query", "key"))


def test_an_unfreezer_trains_a_layer_that_was_frozen(fit):
    assert not moved(fit(stock.Unfreezer(QUERY, at=9), n_trainable_layers=1), QUERY)
    assert moved(fit(stock.Unfreezer(QUERY, at=2), n_trainable_layers=1), QUERY)


def test_an_initializer_replaces_the_heads_start(fit):
    zero = stock.Initializer("head.*", fn=torch.nn.init.zeros_)
    clf = fit(zero, learning_rate=1e-12, head_learning_rate=None, max_epochs=1)
    np.testing.assert_allclose(clf.predict_proba(X), 0.25, atol=1e-6)


def test_gradients_are_clipped_as_asked(fit):
    class NoteNorm(stock.Callback):
        def on_grad_computed(self, net, named_parameters, **kwargs):
            grads = [p.grad.norm() for _, p in named_parameters if p.grad is not None]
            norms.append(torch.stack(grads).norm().item())

    norms = []
    fit(stock.GradientNormClipping(1e-3), NoteNorm(), max_epochs=1)
    assert norms == pytest.approx([1e-3] * 6, rel=1e-3)


def test_the_log_and_the_bar_are_printed(fit, capsys):
    fit(("log", stock.PrintLog()), stock.ProgressBar())
    printed = capsys.readouterr()
    header, _, *rows = printed.out.splitlines()
    assert {"epoch", "train_loss", "valid_loss", "dur"} <= set(header.split())
    assert len(rows) == 4
    assert "0/8" in printed.err  # six batches of training, and two of validation


def test_a_logger_writes_to_the_users_own_writer(fit):
    class Writer(dict):
        def add_scalar(self, tag, scalar_value, global_step):
            self[tag, global_step] = scalar_value

    writer = Writer(
        lock=threading.Lock()
    )  # As with a real one, there is no copying it.
    clf = fit(stock.TensorBoard(writer, close_after_train=False))
    assert writer["Loss/valid_loss", 4] == clf.history_[3]["valid_loss"]


def test_the_users_callbacks_are_left_as_they_were(fit):
    scoring = stock.EpochScoring("accuracy")
    assert "accuracy" in clone(fit(scoring)).fit(X, y, X_val=X, y_val=y).history_[0]
    assert not hasattr(scoring, "best_score_")
