import numpy as np
import pandas as pd
import pytest
from pytest import importorskip as need  # noqa: PT013


def backwards(values):
    return range(len(values), 0, -1)


COLUMNS = {
    "list": list,
    "tuple": tuple,
    "array": np.array,
    "object array": lambda v: np.array(v, dtype=object),
    "series": lambda v: pd.Series(v, index=backwards(v)),
    "object series": lambda v: pd.Series(v, index=backwards(v), dtype=object),
    "nullable series": lambda v: pd.Series(pd.array(v)),
    "arrow series": lambda v: (
        need("pyarrow").array(v).to_pandas(types_mapper=pd.ArrowDtype)
    ),
    "categorical": pd.Categorical,
    "index": pd.Index,
    "one-column frame": lambda v: pd.DataFrame({"cell": v}, index=backwards(v)),
    "polars series": lambda v: need("polars").Series(v),
    "one-column polars frame": lambda v: need("polars").DataFrame({"cell": v}),
    "arrow array": lambda v: need("pyarrow").chunked_array([v[:1], v[1:]]),
    "arrow dictionary": lambda v: (
        need("pyarrow").chunked_array([v]).dictionary_encode()
    ),
    "datasets column": lambda v: need("datasets").Dataset.from_dict({"c": v})["c"],
}

TABLES = {
    "pandas": pd.DataFrame,
    "nullable pandas": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": lambda columns: need("polars").DataFrame(columns),
    "arrow": lambda columns: need("pyarrow").table(columns),
    "datasets": lambda columns: need("datasets").Dataset.from_dict(columns),
}


@pytest.fixture(params=COLUMNS)
def as_column(request):
    """Put a list into each container that holds one column."""
    return COLUMNS[request.param]


@pytest.fixture(params=TABLES)
def as_table(request):
    """Put a dict of lists into each container that holds named columns."""
    return TABLES[request.param]
