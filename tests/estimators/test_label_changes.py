"""An update neither loses a label nor makes one by accident."""

import pickle

import numpy as np
import pandas as pd
import pytest
from drawn import NAMES, classes, tags
from hypothesis import given
from hypothesis import strategies as st

import hypclf
from hypclf import HypEmoClassifier
from hypclf._targets.fit_labels import FittedLabels, fit_labels

TREE = {"first": list(NAMES[:6]), "second": list(NAMES[6:])}
WITHOUT_A = {**TREE, "first": list(NAMES[1:6])}
X_TEST, _ = classes(5, seed=99)


@pytest.fixture(params=[False, True], ids=["one label", "several"])
def multilabel(request):
    return request.param


@pytest.fixture
def rows(multilabel):
    """Return a row for each of some labels."""

    def rows(*labels):
        y = [{label} for label in labels] if multilabel else list(labels)
        return X_TEST[: len(labels)], y

    return rows


@pytest.fixture
def fit(multilabel):
    def fit(hierarchy=None, **params):
        clf = HypEmoClassifier(hierarchy, encoder="precomputed", max_epochs=1, **params)
        clf.set_params(warm_start=True, random_state=0)
        return clf.fit(*(tags(100, seed=1) if multilabel else classes(5, seed=1)))

    return fit


def assert_refused(clf, message, X=(), y=(), **arguments):
    expected = clf.predict_proba(X_TEST)
    with pytest.raises(ValueError, match=message):
        clf.fit(X, y, **arguments)
    np.testing.assert_array_equal(clf.predict_proba(X_TEST), expected)


def names(clf):
    return list(clf.label_names_)


@pytest.mark.parametrize("twin", ["A", "a\u200b", "\uff41"])
def test_another_spelling_of_a_fitted_label_is_refused(fit, rows, twin):
    clf = fit()
    assert_refused(clf, "one spelling", *rows(twin))
    assert_refused(clf, "one spelling", crosswalk={"b": twin})
    assert twin in names(clf.fit([], [], crosswalk={"a": twin}))


def test_a_stray_space_makes_no_label(fit, multilabel):
    y = pd.DataFrame({"a ": [1]}) if multilabel else ["a "]
    assert_refused(fit(), "one spelling", X_TEST[:1], y)


def test_classes_that_leave_out_a_trained_label_need_a_crosswalk(fit, rows):
    clf = fit().set_params(classes=["y", "z"])
    assert_refused(clf, "classes leaves out .*'a', 'b'.*crosswalk", *rows("y", "z"))
    clf.set_params(classes=list(NAMES[1:]))
    assert_refused(clf, r"trained on: 'a'\.")
    assert names(clf.fit([], [], crosswalk={"a": None})) == list(NAMES[1:])


@pytest.mark.parametrize("new", [None, "b"])
@pytest.mark.parametrize("listed", ["leaves", list(NAMES)])
def test_a_retired_label_cannot_stay_among_the_classes(fit, listed, new):
    clf = fit(TREE, classes=listed)
    assert_refused(clf, "still has .* retires: 'a'", crosswalk={"a": new})
    clf.set_params(hierarchy=WITHOUT_A, classes="leaves")
    assert names(clf.fit([], [], crosswalk={"a": new})) == list(NAMES[1:])


def test_a_code_can_be_reused_for_something_new(fit, rows):
    clf = fit(TREE, classes="leaves")
    clf.fit(*rows("a"), crosswalk={"a": "b", None: "a"}).fit(*rows("a"))
    assert names(clf) == list(NAMES)


@pytest.mark.parametrize("listed", ["seen", "leaves"])
@pytest.mark.parametrize("new", [None, "second", "b"])
def test_an_entry_for_a_branch_is_not_ignored(fit, listed, new):
    crosswalk = {"first": new, "g": "g"}
    assert_refused(fit(TREE, classes=listed), "'first'.*'a'", crosswalk=crosswalk)


def test_a_branch_may_have_an_entry_that_its_labels_follow(fit):
    clf = fit(TREE).set_params(hierarchy={"1st": TREE["first"], "2nd": TREE["second"]})
    clf.fit([], [], crosswalk={"first": "1st", "second": "2nd"})
    assert names(clf) == list(NAMES)
    clf.fit([], [], crosswalk=dict.fromkeys(["1st", *TREE["first"]]))
    assert names(clf) == TREE["second"]


def test_a_number_in_a_crosswalk_is_not_the_place_of_a_named_column():
    y = pd.DataFrame(np.eye(3), columns=["10", "11", "20"])
    earlier = FittedLabels(fit_labels(y, 3)[0], None, np.ones(3, bool))
    with pytest.warns(UserWarning, match="passed over: '1'"):
        space, *_ = fit_labels([], 0, earlier=earlier, crosswalk={"1": "3", "10": "30"})
    assert space.names == ("30", "11", "20")


@pytest.mark.parametrize(
    "crosswalk", [{"a": "b", "b": "a"}, {"a": "b", "b": "z"}, {"a": ["a", "b"]}]
)
def test_a_crosswalk_is_not_applied_twice(fit, rows, crosswalk, tmp_path):
    clf = fit().fit([], [], crosswalk=crosswalk).fit(*rows("c"))
    hypclf.save(clf, tmp_path / "model")
    reordered = pd.DataFrame(reversed(crosswalk.items())).explode(1)
    for model in clf, hypclf.load(tmp_path / "model"), pickle.loads(pickle.dumps(clf)):
        assert_refused(model, "has been applied already", crosswalk=reordered)


@pytest.mark.parametrize("listed", ["seen", "leaves"])
def test_a_retired_label_is_refused_with_its_successors(fit, rows, listed, tmp_path):
    def edition(*first):
        return {**TREE, "first": list(first)}

    clf = fit(TREE, classes=listed).set_params(hierarchy=edition(*"cdef"))
    crosswalk = {"a": ["c", "d"], "b": None}
    assert_refused(clf, "'a' became 'c', 'd'", *rows("a"), crosswalk=crosswalk)
    clf.fit([], [], crosswalk=crosswalk).set_params(hierarchy=edition(*"def"))
    hypclf.save(clf.fit([], [], crosswalk={"c": "e"}), tmp_path / "model")
    clf = hypclf.load(tmp_path / "model")

    assert_refused(clf, "'a' became 'e', 'd'", *rows("a"))
    assert_refused(clf, "'B' was dropped", *rows("B"))
    X_val, y_val = rows("c", "d")
    assert_refused(clf, "y_val .*'c' became 'e'", *rows("d"), X_val=X_val, y_val=y_val)
    with pytest.raises(ValueError, match="'c' became 'e'"):
        clf.score(X_val, y_val)


def test_a_retired_code_that_has_lost_its_name_is_known():
    space, *_ = fit_labels([1, 2, 3], 3, label_names={1: "a", 2: "b", 3: "c"})
    label_names = {2: "b", 3: "c"}

    def update(y, **arguments):
        earlier = FittedLabels(space, None, np.ones(len(space), bool))
        return fit_labels(
            y, len(y), label_names=label_names, earlier=earlier, **arguments
        )

    space, *_ = update([], crosswalk={1: 2})
    with pytest.raises(ValueError, match="'1' became 'b'"):
        update([1])


def test_listed_classes_stay_codes_through_an_update_with_no_rows():
    params = {"classes": ["a", "b"], "label_names": {1: "a", 2: "b"}}
    earlier = FittedLabels(fit_labels([1, 2], 2, **params)[0], None, np.ones(2, bool))
    assert fit_labels([], 0, earlier=earlier, **params)[0].classes.tolist() == [1, 2]


def test_classes_can_bring_a_dropped_label_back(fit, rows):
    clf = fit().fit([], [], crosswalk={"a": None})
    assert 0 <= clf.score(*rows("a", "b")) < 1
    assert_refused(clf.set_params(classes=list(NAMES[1:])), "was dropped", *rows("a"))
    clf.set_params(classes=list(NAMES)).fit(*rows("a"))
    assert names(clf.set_params(classes="seen").fit(*rows("a"))) == list(NAMES)
    assert "a" not in names(clf.fit([], [], crosswalk={"a": None}))


def test_a_label_that_was_split_into_its_children_still_names_their_branch():
    space, *_ = fit_labels(["a", "b"], 2)
    _, targets, _ = fit_labels(
        ["a"],
        1,
        classes="leaves",
        hierarchy=hypclf.LabelHierarchy({"all": ["a", "b"], "a": ["a1", "a2"]}),
        earlier=FittedLabels(space, None, np.ones(2, bool)),
        crosswalk={"a": ["a1", "a2"]},
    )
    assert targets.sets.toarray().tolist() == [[True, True, False]]


def test_a_crosswalk_cannot_drop_every_label(fit):
    assert_refused(fit(), "(?i)no (class|label)", crosswalk=dict.fromkeys(NAMES))


@pytest.mark.filterwarnings("error")
def test_an_update_warns_of_stray_classes_among_its_new_ones():
    fitted = [f"class {number}" for number in range(30)]
    earlier = FittedLabels(fit_labels(fitted * 2, 60)[0], None, np.ones(30, bool))
    fit_labels(fitted, 30, earlier=earlier)
    with pytest.warns(UserWarning, match="full stop: 'class 1.'"):
        fit_labels(["class 1."], 1, earlier=earlier)
    with pytest.warns(UserWarning, match="a class of their own"):
        fit_labels([f"text {number}" for number in range(30)], 30, earlier=earlier)


def test_an_update_refuses_a_spreadsheets_blank_column():
    y = pd.DataFrame(np.eye(2), columns=["a", "b"])
    earlier = FittedLabels(fit_labels(y, 2)[0], None, np.ones(2, bool))
    with pytest.raises(ValueError, match="neither a name nor a value"):
        fit_labels(y.assign(**{"Unnamed: 2": np.nan}), 2, earlier=earlier)


@given(
    batches=st.lists(
        st.lists(st.sets(st.sampled_from("abcdef"), min_size=1), min_size=1), min_size=2
    ),
    label_names=st.sampled_from([None, dict(zip("abcdef", "zyxwvu", strict=True))]),
)
def test_batches_of_lists_end_with_the_labels_of_one_fit(batches, label_names):
    earlier = None
    for y in batches:
        space, targets, lineage = fit_labels(
            y, len(y), label_names=label_names, earlier=earlier
        )
        kept = np.array(space.names)[lineage.indices].tolist()
        assert kept == (earlier.labels.keys if earlier else [])
        earlier = FittedLabels(space, None, np.ones(len(space), bool))
    every = [row for y in batches for row in y]
    whole, all_targets, _ = fit_labels(every, len(every), label_names=label_names)
    assert (space.names, space.columns) == (whole.names, whole.columns)
    np.testing.assert_array_equal(targets.y, all_targets.y[-len(y) :])


def test_columns_in_the_users_own_order_keep_it():
    space, *_ = fit_labels(pd.DataFrame(np.eye(2), columns=["c", "b"]), 2)
    earlier = FittedLabels(space, None, np.ones(2, bool))
    assert fit_labels([{"a"}], 1, earlier=earlier)[0].names == ("c", "b", "a")
