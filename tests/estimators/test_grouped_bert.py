import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from transformers import AutoModel, AutoTokenizer

from hypclf import GroupedBertClassifier, LabelGrouper

GROUPS = [["sad", "cross"], ["glad", "proud", "so"]]


@pytest.fixture
def clf(tiny_encoder):
    return GroupedBertClassifier(
        encoder=tiny_encoder,
        max_epochs=1,
        batch_size=16,
        learning_rate=1e-2,
        device="cpu",
        random_state=0,
    )


def as_sets(groups):
    return set(map(frozenset, groups))


def test_the_group_outputs_learn_their_own_groups(clf, texts, indicator):
    clf.set_params(label_groups=GROUPS, group_loss_weight=1.0, max_epochs=8)
    proba = clf.fit(texts, indicator).predict_group_proba(texts)
    truth = np.transpose([indicator[group].max(axis=1) for group in GROUPS])
    assert [set(group) for group in clf.label_groups_] == [set(g) for g in GROUPS]
    assert ((proba > 0.5) == truth).mean() > 0.9


def test_untrained_group_outputs_are_not_used(clf, texts, indicator):
    clf.set_params(label_groups=GROUPS, group_loss_weight=0).fit(texts, indicator)
    proba = pd.DataFrame(clf.predict_proba(texts), columns=list(indicator))
    expected = np.transpose([proba[group].max(axis=1) for group in GROUPS])
    np.testing.assert_array_equal(clf.predict_group_proba(texts), expected)


def test_a_single_label_group_is_the_sum_of_its_classes(clf, texts, labels):
    clf.set_params(label_groups=GROUPS).fit(texts, labels)
    cross, glad, proud, sad = clf.predict_proba(texts).T
    expected = np.c_[sad + cross, glad + proud]
    np.testing.assert_allclose(clf.predict_group_proba(texts), expected, atol=1e-6)


def test_labels_that_occur_together_are_grouped(clf, texts, indicator):
    Y = indicator[["glad", "sad"]].assign(happy=indicator.glad, low=indicator.sad)
    clf.set_params(grouper__group_size=2).fit(texts, Y)
    assert as_sets(clf.label_groups_) == as_sets([["glad", "happy"], ["sad", "low"]])


@pytest.mark.parametrize("form", [dict, lambda d: pd.DataFrame(d).T])
def test_label_vectors_are_matched_by_name(clf, texts, labels, form):
    vectors = {"sad": [0, 1], "glad": [0, 0.9], "proud": [1, 0], "cross": [0.9, 0]}
    clf.set_params(grouper=LabelGrouper(2, label_vectors=form(vectors))).fit(
        texts, labels
    )
    assert as_sets(clf.label_groups_) == as_sets([["sad", "glad"], ["proud", "cross"]])


def test_the_encoder_groups_labels_by_their_descriptions(clf, texts, labels):
    clf.set_params(
        grouper=LabelGrouper(2, label_vectors="encoder"),
        label_descriptions={"sad": "so", "proud": "so", "glad": "now", "cross": "now"},
    ).fit(texts, labels)
    assert as_sets(clf.label_groups_) == as_sets([["sad", "proud"], ["glad", "cross"]])
    assert clf.grouper.label_vectors == "encoder"


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"label_groups": [["sad", "cross", "so"], GROUPS[1]]}, "'so'"),
        ({"label_groups": [["sad"], GROUPS[1]]}, "'cross'"),
        ({"grouper__group_size": 0}, "group_size"),
        ({"grouper__n_groups": 9}, "n_groups"),
        ({"grouper__label_vectors": {"sad": [1.0]}}, "'glad'"),
    ],
)
def test_bad_groups_are_refused_before_loading(
    clf, tmp_path, texts, indicator, params, message
):
    with pytest.raises(ValueError, match=message):
        clf.set_params(encoder=str(tmp_path / "absent"), **params).fit(texts, indicator)


def test_the_papers_schedule_and_head(tiny_encoder, texts, indicator):
    clf = clone(GroupedBertClassifier.from_paper(encoder=tiny_encoder))
    clf.fit(texts[:32], indicator[:32])
    rates = [row["learning_rate"] for row in clf.history_]
    shapes = {name: tuple(p.shape) for name, p in clf.module_.head.named_parameters()}

    assert (len(rates), np.argmax(rates) + 1, max(rates)) == (200, 40, 1e-4)
    assert rates[-1] < 1e-6
    assert clf.threshold_.tolist() == [0.5] * 5
    assert not clf.module_.head.shared_relu
    assert {k: shape for k, shape in shapes.items() if k.endswith("weight")} == {
        "shared.weight": (512, 16),
        "group_hidden.weight": (2 * 64, 512),
        "group_output.weight": (2, 64, 1),
        "label_hidden.weight": (5, 64, 32),
        "label_output.weight": (5, 32, 1),
    }


@pytest.mark.parametrize("segment_ids", [False, True])
def test_a_saved_model_reads_pairs_with_or_without_segment_ids(
    clf, texts, labels, segment_ids
):
    clf.set_params(segment_ids=segment_ids, n_trainable_layers=0, pooling="cls")
    pairs = pd.DataFrame({"first": texts, "second": "so glad"})
    loaded = pickle.loads(pickle.dumps(clf.fit(pairs, labels)))

    tokens = AutoTokenizer.from_pretrained(clf.encoder)(
        *pairs.iloc[0], return_token_type_ids=segment_ids, return_tensors="pt"
    )
    states = AutoModel.from_pretrained(clf.encoder)(**tokens).last_hidden_state
    expected = states[:, 0].detach()
    np.testing.assert_allclose(loaded.transform(pairs[:1]), expected, atol=1e-5)


def test_a_warm_start_keeps_the_shared_layers_activation(clf, texts, indicator):
    clf.fit(texts, indicator).set_params(warm_start=True, skip_connection=False)
    assert clf.fit(texts[:8], indicator[:8]).module_.head.shared_relu
