import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.preprocessing import LabelEncoder

from hypclf._targets.fit_labels import fit_labels

pytestmark = pytest.mark.filterwarnings("error")

Y = np.array([[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 0], [0, 1, 0]])
NAMES = ("glad", "sad", "cross")
FRAME = pd.DataFrame(Y, columns=NAMES)


def read(y, label_names=None):
    n_rows = y.shape[0] if sparse.issparse(y) else len(y)
    space, targets, _ = fit_labels(y, n_rows, label_names=label_names)
    return space, targets.y


def space_of(y, label_names=None):
    return read(y, label_names)[0]


class TestSingleLabel:
    @pytest.mark.parametrize(
        "labels",
        [[40, 3, 7, 3], ["sad", "glad", "Zany", "sad"], [True, False], [2.0, -1.0]],
    )
    def test_every_container_gives_back_the_values(self, as_column, labels):
        space, codes = read(as_column(labels))
        assert space.classes.tolist() == sorted(set(labels))
        assert type(space.classes.tolist()[0]) is type(labels[0])
        assert space.classes[codes].tolist() == labels
        assert codes.dtype == np.int64
        assert not space.multilabel
        assert_array_equal(space.encode(as_column(labels), len(labels)).y, codes)

    def test_a_missing_label_is_refused_in_every_container(self, as_column):
        with pytest.raises(ValueError, match=r"empty labels: .* in row 1 "):
            read(as_column(["a", None, "b"]))

    def test_unused_categories_and_their_order_are_ignored(self):
        y = pd.Categorical(["b", "a"], categories=["c", "b", "a"], ordered=True)
        assert space_of(y).names == ("a", "b")

    @pytest.mark.parametrize("container", [np.array, list, sparse.csr_array])
    def test_a_column_vector_is_one_dimensional(self, container):
        with pytest.warns(DataConversionWarning, match="A column-vector y was passed"):
            _, codes = read(container([[1], [0], [1]]))
        assert codes.tolist() == [1, 0, 1]

    @pytest.mark.parametrize(
        ("y", "message"),
        [
            (["a", "a"], "only one class, 'a'"),
            ([0.5, 1.0], "continuous.*0.5 in row 0"),
            ([1, np.inf], "inf in row 1"),
            ([1, np.nan], "contains NaN.*row 1"),
            (["a", " ", "b"], "empty labels: ' ' in row 1"),
            (pd.array([1, None, 2], dtype="Int64"), "empty labels.*row 1"),
            (pd.array([True, None], dtype="boolean"), "empty labels.*row 1"),
            (np.ma.array([1, 2, 3], mask=[0, 1, 0]), "empty labels.*row 1"),
            ([1, 2, "2"], "1 in row 0, '2' in row 2.*stored as text"),
            ([b"a", b"b"], "Unknown label type"),
            ([1j, 2j], "Unknown label type"),
            (["Glad", "sad", "glad"], "case or spaces: 'Glad' / 'glad'"),
            (["glad ", "glad"], "case or spaces: 'glad' / 'glad '"),
            (["so\u00a0glad", "so glad"], "case or spaces"),
            (["de\u0301ja", "d\u00e9ja"], "case or spaces"),
            ([["a"], ["a", "b"], "b"], "Every row must then be a list"),
            (np.array([["a", "b"], ["b", "c"]]), "labels_from_paths"),
            (pd.Series([[0, 2], [1]]), "MultiLabelBinarizer"),
        ],
    )
    def test_bad_labels_are_refused_with_their_cause(self, y, message):
        with pytest.raises(ValueError, match=message):
            read(y)

    def test_y_is_required_and_as_long_as_x(self):
        with pytest.raises(ValueError, match="requires y to be passed, but the target"):
            fit_labels(None, 2)
        with pytest.raises(ValueError, match="3 rows of input, but 2 in y"):
            fit_labels(["a", "b"], 3)

    def test_further_rows_may_lack_classes_and_new_ones_are_errors(self):
        space = space_of([3, 7, 40])
        assert space.encode([40.0, 40.0], 2).y.tolist() == [2, 2]
        assert space.encode([3, 8], 2).score(space.encode([3, 3], 2)) == 0.5
        with pytest.raises(ValueError, match="the strings '3', but the classes"):
            space.encode(["3"], 1)
        with pytest.raises(ValueError, match="did you mean 'glad'"):
            space_of(["glad", "sad"]).encode(["sad", "Glad "], 2)
        with pytest.raises(ValueError, match="fit was given one class a row"):
            space.encode(Y, 5)


class TestMultiLabel:
    @pytest.mark.parametrize(
        "y",
        [
            Y,
            Y.tolist(),
            list(Y),
            Y.astype(bool),
            Y.astype(float),
            Y.astype(str),
            Y.astype(object),
            np.asfortranarray(Y),
            np.where(Y, " TRUE", "False"),
            sparse.csr_matrix(Y),
            sparse.lil_array(Y.astype(float)),
            sparse.csc_array(Y.astype(bool)),
            pd.DataFrame(Y).astype({0: "boolean", 1: "Float64", 2: "string"}),
            pd.DataFrame(Y).astype("Sparse[int]"),
        ],
    )
    def test_every_spelling_of_zero_and_one_is_read(self, y):
        space, targets = read(y)
        assert_array_equal(targets, Y.astype(np.uint8), strict=True)
        assert space.classes.tolist() == [0, 1, 2]
        assert (space.multilabel, space.names) == (True, None)

    def test_columns_give_the_names(self, as_table):
        space, targets = read(as_table(FRAME.to_dict("list")))
        assert space.names == space.columns == NAMES
        assert_array_equal(targets, Y)

    @pytest.mark.parametrize(
        ("y", "message"),
        [
            (FRAME.assign(ID=list("abcde")), "other values: 'ID'.*such as an ID"),
            (FRAME.assign(ID=range(5)), "Column 'ID' has 2 in row 2"),
            (FRAME.where(FRAME == 1), "fillna"),
            (FRAME.assign(sad=[[1]] * 5), r"'sad' has \[1\] in row 0"),
            (FRAME.assign(Sad=0), "case or spaces: 'sad' / 'Sad'"),
            (FRAME[["sad", "sad"]], "'sad' / 'sad'"),
            (Y * 0.5, "Column 0 has 0.5 in row 0"),
            (Y * 256, "256 in row 0"),
            (Y.astype(np.uint8) * 2, "2 in row 0"),
            (2 * Y - 1, "-1 in row 1"),
            (sparse.csr_array(Y * 257), "257 in row 0"),
            (sparse.coo_array(([1, 1], ([0, 0], [1, 1]))), "Column 1 has 2 in row 0"),
            (Y * 0, "only zeros"),
        ],
    )
    def test_bad_matrices_are_refused_with_their_cause(self, y, message):
        with pytest.raises(ValueError, match=message):
            read(y)

    @pytest.mark.parametrize("space", [space_of(FRAME), space_of(Y, NAMES)])
    def test_further_rows_are_checked_by_name(self, space):
        assert_array_equal(space.encode(FRAME, 5).y, Y)
        assert_array_equal(space.encode(Y * 0, 5).y, Y * 0)
        with pytest.raises(ValueError, match="Unseen at fit time: 'mad'"):
            space.encode(FRAME.rename(columns={"sad": "mad"}), 5)
        with pytest.raises(ValueError, match="fit was given 3 label columns"):
            space.encode(Y[:, :2], 5)

    def test_names_for_bare_columns_fix_their_order(self):
        with pytest.raises(ValueError, match="same order"):
            space_of(Y, NAMES).encode(FRAME.iloc[:, ::-1], 5)

    @pytest.mark.parametrize("classes", ["seen", NAMES])
    @pytest.mark.parametrize("label_names", [None, {x: x.upper() for x in NAMES}])
    def test_a_table_is_read_again_as_fit_read_it(self, classes, label_names):
        space, targets, _ = fit_labels(
            FRAME, 5, classes=classes, label_names=label_names
        )
        assert_array_equal(targets.y, FRAME[list(space.columns)])
        for table in FRAME, FRAME.iloc[:, ::-1]:
            assert_array_equal(space.encode(table, 5).y, targets.y)


class TestNames:
    @pytest.mark.parametrize(
        ("y", "label_names", "names"),
        [
            ([2, 0], NAMES, ("glad", "cross")),
            ([2.0, 0.0], np.array(NAMES), ("glad", "cross")),
            ([True, False], pd.Series(["no", "yes"]), ("no", "yes")),
            ([40, 3], {40: "sad", 3: "glad", 7: "cross"}, ("glad", "sad")),
            (["sad", "cross"], sorted(NAMES), ("cross", "sad")),
            (["B", "A"], {"A": "sad", "B": "glad"}, ("sad", "glad")),
            (Y, NAMES, NAMES),
            (Y, {2: "c", 0: "a", 1: "b"}, ("a", "b", "c")),
            (FRAME, ["a", "b", "c"], ("a", "b", "c")),
            (FRAME, {"sad": "b", "glad": "a", "cross": "c"}, ("a", "b", "c")),
        ],
    )
    def test_label_names_name_the_classes(self, y, label_names, names):
        space = space_of(y, label_names)
        assert space.names == space.display_names == space.require_names("x") == names
        assert {type(name) for name in space.names} == {str}

    def test_names_survive_a_tool_that_renumbers_the_classes(self):
        y = ["sad", "glad", "Zany", "cross"]
        renumbered, codes = read(LabelEncoder().fit_transform(y), sorted(y))
        assert [renumbered.names[code] for code in codes] == y

    @pytest.mark.parametrize(
        ("y", "label_names", "message"),
        [
            ([1, 2, 3], NAMES, "no name for these classes of y: 3"),
            ([-1, 0], NAMES, "no name for these classes of y: -1"),
            ([0, 1], {3: "a", 7: "b"}, "renumber classes from 0"),
            (["glad", "sad"], NAMES, "must be sorted"),
            (["a", "b"], {1: "a", 2: "b"}, "must be sorted"),
            (["glad", "sad"], ["cross", "glad"], "label_names lacks: 'sad'"),
            (["0", "1"], NAMES, r"stored as text.*astype\(int\)"),
            ([0, 1], {"glad": 0, "sad": 1}, "from code to name"),
            ([0, 1], ["a", np.nan], "string that is not empty"),
            ([0, 1], ["a", "a"], "'a' / 'a'"),
            ([0, 1], pd.Series(["a", "b"], index=[1, 0]), r"to_dict\(\)"),
            ([0, 1], "ab", "should be a list"),
            ([0, 1], {"a", "b"}, "should be a list"),
            (Y, ["a", "b"], "2 names, but y has 3 columns"),
            (FRAME, sorted(NAMES), "different places"),
        ],
    )
    def test_names_that_need_a_guess_are_refused(self, y, label_names, message):
        with pytest.raises((ValueError, TypeError), match=message):
            read(y, label_names)

    @pytest.mark.parametrize(
        ("y", "message"),
        [
            ([1, 0], r"label_names=\[<name of 0>, <name of 1>\].*sorted\(set\(y\)\)"),
            ([7, 3], r"label_names=\{3: <name>, 7: <name>\}"),
            (Y, r"label_names=\[<name of 0>, .*list\(y.columns\)"),
        ],
    )
    def test_missing_names_show_what_to_pass(self, y, message):
        with pytest.raises(ValueError, match=f"for the hierarchy.*{message}"):
            space_of(y).require_names("the hierarchy")

    def test_codes_are_displayed_where_there_are_no_names(self):
        assert space_of([7, 3]).display_names == ("3", "7")


class TestPhrases:
    def test_descriptions_come_before_readable_names(self):
        space = space_of([0, 1, 2, 3], ["freeze_account", "PlayMusic", "pin", "tax"])
        descriptions = {"pin": " a code", 3: "a levy", "absent": "x", 1: np.nan}
        expected = ["freeze account", "Play Music", "a code", "a levy"]
        assert space.titles(descriptions) == expected

    def test_bare_codes_have_phrases_only_if_all_are_described(self):
        space = space_of([3, 7])
        assert space.titles(None) is None
        assert space.titles({7: "b", 3: "a"}) == ["a", "b"]
        for descriptions in ({3: "a"}, {"glad": "a", "sad": "b"}):
            with pytest.raises(ValueError, match="label_names="):
                space.titles(descriptions)

    @pytest.mark.parametrize(
        ("descriptions", "message"),
        [
            ({"Glad ": "a", "sad": "b"}, "'Glad ' for 'glad'"),
            ({"0": "a"}, "matches no label"),
            ({"joy": "a"}, "matches no label"),
            ({"glad": "a", 0: "b"}, "more than once: 'glad'"),
            ({"glad": ["a", 3]}, "a string or a list of strings"),
            (["a", "b", "c"], "should be a dict"),
        ],
    )
    def test_descriptions_that_would_be_lost_are_refused(self, descriptions, message):
        with pytest.raises((ValueError, TypeError), match=message):
            space_of(FRAME).titles(descriptions)


class TestSpreadsheets:
    @pytest.mark.parametrize(
        "sheet", ["a,b\n1.00,0.00\n0,1\n", "a,b\n true, FALSE\n 0, 1\n\n"]
    )
    @pytest.mark.parametrize("dtype", [None, str])
    def test_flags_give_the_clean_result(self, sheet, dtype):
        _, targets = read(pd.read_csv(io.StringIO(sheet), dtype=dtype))
        assert targets.tolist() == [[1, 0], [0, 1]]

    @pytest.mark.parametrize(
        ("sheet", "message"),
        [
            ("a,b,\n1,0,\n0,1,\n", "'Unnamed: 2'.*Drop them"),
            ("a,b\n1,0\na,b\n0,1\n", "'a' in row 1"),
            ("label\nglad\nNone\nsad\n", "keep_default_na=False"),
        ],
    )
    def test_what_is_ambiguous_names_its_cause(self, sheet, message):
        with pytest.raises(ValueError, match=message):
            read(pd.read_csv(io.StringIO(sheet)))

    @pytest.mark.parametrize(
        ("sheet", "message"),
        [
            ("label\nglad\nlabel\nsad\n", "look like a header.*: 'label'"),
            ("label\n0\n#DIV/0!\n1\n", "a word among numbers.*: '#DIV/0!'"),
            ("label\nglad\nglad.\nsad\n", "a full stop: 'glad.'"),
            ("\n".join(f"text {row}" for row in range(31)), "30 of 30 rows"),
        ],
    )
    def test_classes_that_look_like_accidents_give_a_warning(self, sheet, message):
        table = pd.read_csv(io.StringIO(sheet))
        for y in (table, table.iloc[:, 0]):
            with pytest.warns(UserWarning, match=message):
                read(y)

    @pytest.mark.parametrize("labels", [["spam", "ham"], ["1", "2", "3", "other"]])
    def test_such_classes_pass_in_silence_when_they_recur(self, labels):
        assert space_of(pd.Series(labels * 2, name="spam")).names == (*sorted(labels),)


def test_valueeval_is_read_once_its_id_column_is_dropped(data_dir):
    table = pd.read_csv(data_dir / "valueeval" / "labels-training.tsv", sep="\t")
    with pytest.raises(ValueError, match="'Argument ID'"):
        read(table)
    assert read(table.drop(columns="Argument ID"))[1].shape == (5393, 20)
