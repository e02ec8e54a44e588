import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from hypclf._inputs.tables import check_column_names, is_empty, read_table

STRING_COLUMNS = {
    "values": lambda v: pd.Series(v).values,
    "nullable": lambda v: pd.array(v, dtype="string[python]"),
    "arrow-backed": lambda v: pd.array(v, dtype="string[pyarrow]"),
    "arrow dtype": lambda v: pd.Series(v, dtype=pd.ArrowDtype(pa.large_string())),
    "StringDType": lambda v: np.array(v, dtype=np.dtypes.StringDType(na_object=None)),
    "arrow": pa.array,
    "arrow table": lambda v: pa.table({"text": v}),
    "polars": pl.Series,
    "polars table": lambda v: pl.DataFrame({"text": v}),
}


@pytest.mark.parametrize("values", [["a", "bb"], ["a", None]])
@pytest.mark.parametrize("column", STRING_COLUMNS)
def test_strings_come_as_python_strings_in_an_object_array(column, values):
    cells, _ = read_table(STRING_COLUMNS[column](values), "X")
    assert cells.dtype == object
    assert type(cells.flat[0]) is str
    assert [None if is_empty(cell) else cell for cell in cells.flat] == values


def test_a_single_string_is_read_once_it_is_in_a_list():
    with pytest.raises(TypeError, match="Pass a list"):
        read_table("hello", "X")
    assert read_table(["hello"], "X")[0].tolist() == ["hello"]


def test_selecting_the_fitted_columns_gives_their_cells():
    table, fitted = pd.DataFrame({"b": ["2"], "id": ["7"], "a": ["1"]}), ["a", "b"]
    with pytest.raises(ValueError, match="Select the same columns"):
        check_column_names(read_table(table, "X")[1], fitted, "X")
    cells, header = read_table(table[fitted], "X")
    check_column_names(header, fitted, "X")
    assert cells.tolist() == [["1", "2"]]
