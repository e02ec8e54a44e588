"""What the training parameters do, and how a fit lives and fails."""

import contextlib
import copy
import gc
import pickle
import random
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from skorch.callbacks import Callback
from tiny_models import make_texts, save_tiny_encoder

from hypclf._model.prediction import encode_tokens
from hypclf._nn.encoder import Encoder


def changed_parts(classifier):
    """Return which of the embeddings and the two layers training has moved."""
    trained = classifier.module_.encoder.state_dict()
    start = Encoder.from_pretrained(classifier.encoder, pooling="mean", max_length=99)
    moved = [k for k, x in start.state_dict().items() if not torch.equal(x, trained[k])]
    return [
        any(part in k for k in moved) for part in ("word_emb", "layer.0", "layer.1")
    ]


@pytest.mark.parametrize(
    ("n_layers", "expected"),
    [
        (None, [True, True, True]),
        (2, [False, True, True]),
        (1, [False, False, True]),
        (0, [False, False, False]),
    ],
)
def test_only_the_top_layers_train(classifier, texts, labels, n_layers, expected):
    classifier.set_params(n_trainable_layers=n_layers, max_epochs=1).fit(texts, labels)
    assert changed_parts(classifier) == expected


def test_more_layers_than_the_encoder_has_are_refused(classifier, texts, labels):
    with pytest.raises(ValueError, match="has 2 separate layers"):
        classifier.set_params(n_trainable_layers=3).fit(texts, labels)


def test_micro_batches_train_the_same_model(classifier, tmp_path, texts, labels):
    folder = save_tiny_encoder(tmp_path, "bert", hidden_dropout_prob=0.0)
    classifier.set_params(encoder=folder, dropout=0.0, max_epochs=1)
    weights = np.linspace(0.5, 2, len(texts))
    whole = classifier.fit(texts, labels, weights).predict_proba(texts)
    classifier.set_params(micro_batch_size=5).fit(texts, labels, weights)
    np.testing.assert_allclose(classifier.predict_proba(texts), whole, atol=1e-3)


def test_trains_in_bfloat16(classifier, texts, labels):
    classifier.set_params(precision="bfloat16").fit(texts, labels)
    assert classifier.score(texts, labels) > 0.9
    assert {p.dtype for p in classifier.module_.parameters()} == {torch.float32}


def test_no_row_is_held_out_unless_it_is_needed(classifier, texts, labels, indicator):
    def n_batches(y, **params):
        fitted = clone(classifier).set_params(max_epochs=1, batch_size=1, **params)
        return fitted.fit(texts[:20], y[:20]).history_[0]["train_batch_count"]

    assert n_batches(labels) == n_batches(indicator, threshold=0.5) == 20
    assert n_batches(indicator, validation_fraction=None) == 20
    assert n_batches(labels, early_stopping=True, validation_fraction=4) == 16
    assert n_batches(indicator) == 20  # too few to tune a threshold on


def test_enough_rows_are_split_to_tune_the_thresholds(classifier):
    X, y = make_texts(600)
    classifier.set_params(max_epochs=1).fit(X, [{label} for label in y])
    assert "valid_score" in classifier.history_[0]


def test_early_stopping_keeps_the_best_epoch(classifier, texts, labels):
    scores, logits = iter([0.1, 0.9, 0.5, 0.90001, 0.2, 1.0]), []

    def scripted(stand_in, X, y):
        logits.append(X)
        return next(scores)

    classifier.set_params(early_stopping=True, scoring=scripted, max_epochs=9)
    classifier.fit(texts, labels, X_val=texts[:9], y_val=labels[:9])

    # The fourth is the best, but gains less than tol, so the wait began at the second.
    assert (len(classifier.history_), classifier.best_epoch_) == (5, 4)
    np.testing.assert_allclose(
        classifier.decision_function(texts[:9]) * classifier.temperature_,
        logits[3],
        atol=1e-4,
    )


@pytest.mark.parametrize("scoring", ["neg_log_loss", "loss"])
def test_the_history_holds_the_validation_score(classifier, texts, labels, scoring):
    X_val, y_val = make_texts(20, seed=1)
    classifier.set_params(scoring=scoring).fit(texts, labels, X_val=X_val, y_val=y_val)
    last = classifier.history_[-1]
    classifier.temperature_ = 1.0  # The epochs are scored before it is set.
    expected = log_loss(y_val, classifier.predict_proba(X_val))
    expected = last["valid_loss"] if scoring == "loss" else expected
    assert last["valid_score"] == pytest.approx(-expected, abs=1e-4)
    assert last["train_loss"] < classifier.history_[0]["train_loss"]


def test_validation_rows_calibrate_the_probabilities(classifier, texts, labels):
    X_val, y_val = make_texts(400, seed=1)
    y_val[:160] = np.roll(y_val[:160], 1)  # so the model can be right 60% of the time
    classifier.set_params(max_epochs=6).fit(texts, labels, X_val=X_val, y_val=y_val)
    assert classifier.temperature_ > 1.5
    assert classifier.predict_proba(X_val).max(axis=1).mean() == pytest.approx(
        0.6, abs=0.08
    )


@pytest.mark.parametrize("threshold", [0.3, [0.1, 0.2, 0.3, 0.4, 0.5]])
def test_given_thresholds_are_used(classifier, texts, indicator, threshold):
    by_name = dict(zip(indicator, np.broadcast_to(threshold, 5), strict=True))
    for form in (threshold, dict(reversed(by_name.items()))):
        classifier.set_params(threshold=form, max_epochs=1).fit(texts, indicator)
        assert classifier.threshold_.tolist() == list(by_name.values())


def test_class_weight_favours_a_label(classifier, texts, indicator):
    classifier.set_params(threshold=0.5, head_init="random", max_epochs=2)
    plain = classifier.fit(texts, indicator).predict_proba(texts).mean(axis=0)
    classifier.set_params(class_weight={"so": 30}).fit(texts, indicator)
    assert (classifier.predict_proba(texts).mean(axis=0) - plain).argmax() == 4


@pytest.mark.parametrize("seed", [0, None])
def test_a_seed_fixes_the_model_and_global_states_stay(
    classifier, texts, indicator, seed
):
    def states():
        return random.getstate(), np.random.get_state()[1:3], torch.get_rng_state()  # noqa: NPY002

    before = states()
    classifier.set_params(random_state=seed, max_epochs=1)
    first, second = (
        classifier.fit(texts, indicator).predict_proba(texts) for _ in "12"
    )
    assert np.array_equal(first, second) == (seed is not None)
    assert repr(states()) == repr(before)
    assert torch.equal(states()[2], before[2])


def test_fit_is_silent_and_writes_no_file(
    classifier, texts, labels, tmp_path, monkeypatch, capfd, recwarn
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["ipykernel", "-f", "--help"])
    capfd.readouterr()
    classifier.fit(texts, labels).predict(texts)
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
    assert not list(tmp_path.iterdir())


def test_a_loss_of_nan_is_an_error(classifier, texts, labels):
    with pytest.raises(FloatingPointError, match="learning_rate"):
        classifier.set_params(learning_rate=1e30).fit(texts, labels)
    with pytest.raises(NotFittedError):
        classifier.predict(texts)


def test_weights_ruined_by_the_last_step_are_an_error(classifier, texts, labels):
    classifier.set_params(learning_rate=1e30, max_epochs=1, batch_size=len(texts))
    with pytest.raises(FloatingPointError, match="learning_rate"):
        classifier.fit(texts, labels)


class Greedy(Callback):
    def on_batch_end(self, net, **kwargs):
        torch.empty(2**60, dtype=torch.uint8)


def test_out_of_memory_names_settings_and_keeps_the_earlier_model(
    classifier, texts, labels, indicator
):
    expected = classifier.fit(texts, labels).predict(texts)
    with pytest.raises(MemoryError, match="micro_batch_size"):
        classifier.set_params(skorch_callbacks=[Greedy()]).fit(texts, indicator)
    assert classifier.predict(texts).tolist() == expected.tolist()


def test_a_refit_forgets_the_earlier_one(classifier, texts, labels, indicator):
    expected = clone(classifier).fit(texts, labels).predict_proba(texts)
    classifier.fit(texts, indicator).fit(texts, labels)
    assert not hasattr(classifier, "threshold_")
    np.testing.assert_array_equal(classifier.predict_proba(texts), expected)


class Spy(Callback):
    seen = []

    def on_train_end(self, net, **kwargs):
        self.seen += map(weakref.ref, [net.module_, net.optimizer_])


def test_a_fit_frees_its_optimizer_and_the_earlier_model(classifier, texts, labels):
    classifier.set_params(max_epochs=1, skorch_callbacks=[Spy()])
    Spy.seen.clear()
    gc.disable()  # Memory that waits for the collector piles up in a search.
    try:
        for _ in range(3):
            classifier.fit(texts, labels)
        alive = [reference() for reference in Spy.seen if reference() is not None]
    finally:
        gc.enable()
    assert alive == [classifier.module_]


def test_threads_predict_at_once(classifier, texts, labels):
    expected = classifier.fit(texts, labels).predict_proba(texts)
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda i: classifier.predict_proba(texts[i:]), range(48))
        for start, answer in enumerate(answers):
            np.testing.assert_allclose(answer, expected[start:], atol=1e-5)


def test_assigning_a_fitted_attribute_takes_effect(
    classifier, texts, labels, indicator
):
    before = classifier.set_params(max_epochs=1).fit(texts, labels).predict_proba(texts)
    classifier.temperature_ /= 2
    sharper = before**2 / (before**2).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(classifier.predict_proba(texts), sharper, atol=1e-5)

    classifier.fit(texts, indicator).threshold_ = np.zeros(5)
    classifier.threshold_[4] = 1
    for model in classifier, copy.deepcopy(classifier):
        assert model.predict(texts).mean(axis=0).tolist() == [1, 1, 1, 1, 0]


def test_a_fit_changes_nothing_until_it_ends(classifier, texts, labels, indicator):
    class Look(Callback):
        def on_train_end(self, net, **kwargs):
            during.append(classifier.predict(texts))

    during, expected = [], classifier.fit(texts, labels).predict(texts)
    classifier.set_params(skorch_callbacks=[Look()]).fit(texts, indicator)
    assert during[0].tolist() == expected.tolist()


def test_thresholds_are_tuned_on_the_validation_rows(classifier, texts, indicator):
    # In these rows "so" is always on, so the best threshold for it is a low one.
    classifier.fit(texts, indicator, X_val=texts, y_val=indicator)
    usual = classifier.predict(texts)[:, 4].mean()
    classifier.fit(texts, indicator, X_val=texts, y_val=indicator.assign(so=1))
    assert classifier.predict(texts)[:, 4].mean() > usual + 0.4
    best = classifier.history_[-1]["valid_score"]
    assert classifier.score(texts, indicator.assign(so=1)) == pytest.approx(best)


def test_of_equal_epochs_the_later_is_kept(classifier, texts, labels):
    classifier.set_params(early_stopping=True, scoring=lambda *_: 0.5, max_epochs=9)
    classifier.set_params(n_iter_no_change=2).fit(texts, labels)
    assert (len(classifier.history_), classifier.best_epoch_) == (3, 3)


@contextlib.contextmanager
def in_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "state",
    [torch.no_grad, torch.inference_mode, in_float64, lambda: torch.autocast("cpu")],
)
def test_torchs_global_state_changes_nothing(classifier, texts, labels, state):
    expected = (
        classifier.set_params(max_epochs=1).fit(texts, labels).predict_proba(texts)
    )
    with state():
        found = copy.deepcopy(classifier.fit(texts, labels)).predict_proba(texts)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_thread_that_unpickles_disturbs_no_fit(classifier, texts, labels):
    expected = (
        classifier.set_params(max_epochs=1).fit(texts, labels).predict_proba(texts)
    )
    saved, done = pickle.dumps(classifier), threading.Event()

    def load_until_done():
        while not done.is_set():
            loaded = pickle.loads(saved)
        return loaded

    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load_until_done)
        try:
            models = [clone(classifier).fit(texts, labels) for _ in range(2)]
        finally:
            done.set()
    for model in *models, loading.result():
        np.testing.assert_allclose(model.predict_proba(texts), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("n_labels", "n_epochs", "expected"),
    [(32, 1, 10), (32, 4, 16), (32, "auto", 32), (16, 1, 16), (4, 1, 32)],
)
def test_a_short_fit_starts_from_fewer_rows(
    classifier, monkeypatch, n_labels, n_epochs, expected
):
    sizes = []

    def encode(encoder, tokens, *args):
        sizes.append(len(tokens))
        return encode_tokens(encoder, tokens, *args)

    monkeypatch.setattr("hypclf._fit.initialise.encode_tokens", encode)
    X = make_texts(40 * n_labels)[0]
    classifier.set_params(max_epochs=n_epochs, batch_size=256)
    classifier.fit(X, np.arange(len(X)) % n_labels)
    assert sizes == [n_labels * expected]
