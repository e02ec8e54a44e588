import pickle

import pytest
from drawn import classes
from sklearn.base import clone
from sklearn.metrics import log_loss
from skorch.callbacks import Callback
from tiny_models import LABELS, make_texts

from hypclf import HypEmoClassifier, export_encoder


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("linear", [0.5, 1, 1, 2 / 3, 1 / 3]),
        ("cosine", [0.5, 1, 1, 0.75, 0.25]),
        ("constant", [0.5, 1, 1, 1, 1]),
    ],
)
def test_the_rate_rises_and_falls(classifier, texts, labels, shape, expected):
    classifier.set_params(lr_schedule=shape, warmup_fraction=0.4, max_epochs=5)
    classifier.set_params(batch_size=len(texts)).fit(texts, labels)
    rates = [row["learning_rate"] / 1e-2 for row in classifier.history_]
    assert rates == pytest.approx(expected)


class OneEpoch(Callback):
    def on_epoch_end(self, net, **kwargs):
        net.stopped_ = True


def peak_rate(classifier, texts, labels, n_steps):
    classifier.set_params(lr_schedule="constant", warmup_fraction=0)
    classifier.set_params(batch_size=len(texts), max_epochs=n_steps)
    classifier.set_params(skorch_callbacks=[OneEpoch()]).fit(texts, labels)
    return classifier.history_[-1]["learning_rate"]


@pytest.mark.parametrize(
    ("for_size", "n_steps", "expected"),
    [
        (4e-5, 100, 1e-4),
        (4e-5, 400, 5e-5),
        (4e-5, 1000, 4e-5),
        (1e-5, 100, 3e-5),
        (5e-4, 10, 5e-4),
    ],
)
def test_a_short_training_raises_a_large_encoders_rate(
    classifier, texts, labels, monkeypatch, for_size, n_steps, expected
):
    monkeypatch.setattr("hypclf._training.plan._rate_for_size", lambda _: for_size)
    classifier.set_params(learning_rate="auto")
    assert peak_rate(classifier, texts, labels, n_steps) == pytest.approx(expected)


def test_a_warm_start_and_a_given_rate_are_not_raised(
    classifier, texts, labels, monkeypatch
):
    monkeypatch.setattr("hypclf._training.plan._rate_for_size", lambda _: 4e-5)
    classifier.set_params(learning_rate="auto", warm_start=True)
    doubled = [f"{text} {number}" for number, text in enumerate(texts)]
    rates = [peak_rate(classifier, X, labels, 10) for X in (texts, doubled)]
    assert rates == pytest.approx([1e-4, 4e-5])
    classifier.set_params(learning_rate=2e-5, warm_start=False)
    assert peak_rate(classifier, texts, labels, 10) == pytest.approx(2e-5)


@pytest.mark.parametrize(("n_trainable_layers", "expected"), [(None, 0.03), (0, 1e-5)])
def test_the_encoders_rate_is_the_heads_only_if_the_encoder_is_frozen(
    classifier, n_trainable_layers, expected
):
    # With rows for so few of the classes, the head alone is trained.
    names = LABELS + [f"very {'so ' * n}{word}" for n in range(4) for word in LABELS]
    classifier.set_params(classes=names, n_trainable_layers=n_trainable_layers)
    classifier.set_params(learning_rate=1e-5, head_learning_rate=0.03)
    rate = peak_rate(classifier, *make_texts(40), n_steps=5)
    assert classifier.history_[-1]["trained"] == "head"
    assert rate == pytest.approx(expected)


def test_only_matrices_decay_and_the_head_has_its_own_rate(classifier, texts, labels):
    class NoteGroups(Callback):
        def on_train_begin(self, net, **kwargs):
            names = {p: name for name, p in net.module_.named_parameters()}
            for group in net.optimizer_.param_groups:
                for p in group["params"]:
                    found[names[p]] = group["lr"], group["weight_decay"]

    found = {}
    classifier.set_params(head_learning_rate=0.5, weight_decay=0.2, max_epochs=1)
    classifier.set_params(skorch_callbacks=[NoteGroups()]).fit(texts, labels)
    assert found["head.linear.weight"] == (0.5, 0.2)
    assert found["head.linear.bias"] == (0.5, 0)
    assert found["encoder.model.encoder.layer.0.output.dense.weight"] == (1e-2, 0.2)
    assert found["encoder.model.embeddings.word_embeddings.weight"] == (1e-2, 0)


@pytest.mark.parametrize("n_epochs", [2, 8])
def test_margins_fade(tiny_encoder, texts, labels, n_epochs):
    class NoteStrength(Callback):
        def on_batch_end(self, net, **kwargs):
            strengths.append(net.criterion_.strength.item())

    strengths = []
    clf = HypEmoClassifier(encoder=tiny_encoder, skorch_callbacks=[NoteStrength()])
    clf.set_params(max_epochs=n_epochs).fit(texts, labels)
    # A step shows 8 rows of each of the four classes.
    expected = [min(1, max(0, (150 - 8 * step) / 100)) for step in range(3 * n_epochs)]
    assert strengths == pytest.approx(expected)


def test_the_temperature_undoes_what_few_rows_teach_by_heart(on_vectors):
    X, y = classes(200, seed=2)
    clf = on_vectors.set_params(learning_rate=0.02).fit(*classes(4, seed=1))
    loss = log_loss(y, clf.predict_proba(X))
    clf.temperature_ = 1.0
    assert loss < log_loss(y, clf.predict_proba(X))


def test_a_plain_language_models_first_training_is_trusted_more(
    classifier, texts, labels, tmp_path
):
    classifier.set_params(classes=LABELS, warm_start=True, max_epochs=1)
    # An exported encoder has the same weights, and the files of a sentence encoder.
    plain = pickle.loads(pickle.dumps(classifier.fit([], [])))
    export_encoder(plain, tmp_path / "encoder")
    declared = clone(plain).set_params(encoder=tmp_path / "encoder")
    ratios = [
        plain.fit(X, labels).temperature_ / declared.fit(X, labels).temperature_
        for X in (texts, [f"{text} {number}" for number, text in enumerate(texts)])
    ]
    assert ratios == pytest.approx([0.6, 1], abs=0.05)
