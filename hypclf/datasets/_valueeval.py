"""Touché23-ValueEval (Mirzakhmedova, Kiesel et al., 2023)."""

import csv
import json
import os
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._sklearn import validate_params
from hypclf.datasets._source import FETCH_CONSTRAINTS, Source

SOURCE = Source(
    folder="valueeval",
    url="https://zenodo.org/records/10564870/files/",
    hashes={
        "arguments-training.tsv": (
            "322f06c43e2cb0f061f865dc8e6ce9805515cccb5ec18c0bca7fc3462fa0453c"
        ),
        "arguments-validation.tsv": (
            "706e987776cbd7c5929e47b669c7de91b01f08eace10c10bb1083fd3c4f6c8ee"
        ),
        "arguments-test.tsv": (
            "dc1a1a214ceb60042d100197fdaaee826b3f33f6cbe864bab23169c1b7d65c76"
        ),
        "labels-training.tsv": (
            "87ee3c0fe6760f2a6f895ed9144ad0ed076a9a5ff543820b9683aad8fd46bf12"
        ),
        "labels-validation.tsv": (
            "383b1dbbacfdcc7948e29619391a00f177b7708f85eb8ab1808972a76fc201b5"
        ),
        "labels-test.tsv": (
            "2e1886973652c6f657f746c94de77b98381bdc8a0a53bf0e0448a7a4a1df7b2b"
        ),
        "value-categories.json": (
            "f2847738a5cf37f18f7428441f448242b3e969061aa9d8b03df5c9ba77e749bf"
        ),
    },
)
SPLITS = {"train": "training", "validation": "validation", "test": "test"}
DESCRIPTION = """\
Touché23-ValueEval: English arguments, labelled with 20 categories of human values.

Made by Mirzakhmedova, Kiesel et al. (2023) at Webis, and labelled by their crowd
workers. Licence: CC BY-SA 4.0. doi:10.5281/zenodo.6814563
"""


@validate_params(FETCH_CONSTRAINTS, prefer_skip_nested_validation=True)
def fetch_valueeval(
    *,
    subset: str = "train",
    data_home: str | os.PathLike | None = None,
    return_X_y: bool = False,
) -> Any:
    """Load ValueEval: arguments, labelled with the human values that they draw on.

    Made by Mirzakhmedova, Kiesel et al. (2023) at Webis and labelled by their crowd
    workers, under CC BY-SA 4.0. A file that is absent from ``data_home`` is
    downloaded from Zenodo. Downloading is tested against a local server only: the
    real address is untested, and the hashes are those of public copies.

    Parameters
    ----------
    subset : {"train", "validation", "test"}, default="train"
        The makers' split, of 5,393, 1,896 or 1,576 arguments.
    data_home : str or path-like, default=None
        The folder whose ``valueeval`` subfolder holds the makers' files. By default,
        ``hypclf`` in the user's cache folder.
    return_X_y : bool, default=False
        Whether to return ``(data, target)`` in place of a Bunch.

    Returns
    -------
    Bunch or tuple
        data : DataFrame of shape (n_samples, 3)
            ``Premise``, ``Stance`` and ``Conclusion``, indexed by the argument's ID.
        target : DataFrame of shape (n_samples, 20)
            A 0/1 column for each label.
        target_names : list of str
            The labels.
        groups : ndarray of shape (n_samples,)
            Each argument's conclusion. The makers' splits share none, so pass these
            as ``groups`` to keep a validation split as hard as theirs.
        label_descriptions : dict of str to str
            For each label, its name and the values that the makers list under it.
        hierarchy : LabelHierarchy
            The built-in ``"schwartz"`` hierarchy.
        DESCR : str
            A description of the data.

    Raises
    ------
    ValueError
        If a file in ``data_home`` is not the published one. It is left as it is.
    OSError
        If a download fails or has the wrong hash. Nothing of it is kept.

    Examples
    --------
    >>> from hypclf.datasets import fetch_valueeval
    >>> X, Y = fetch_valueeval(subset="validation", return_X_y=True)  # doctest: +SKIP
    """
    arguments = _read(SOURCE.fetch(f"arguments-{SPLITS[subset]}.tsv", data_home))
    labels = _read(SOURCE.fetch(f"labels-{SPLITS[subset]}.tsv", data_home))
    data = arguments[["Premise", "Stance", "Conclusion"]]
    target = labels.loc[data.index]
    if return_X_y:
        return data, target

    categories = json.loads(
        SOURCE.fetch("value-categories.json", data_home).read_bytes()
    )
    return Bunch(
        data=data,
        target=target,
        target_names=target.columns.tolist(),
        groups=data["Conclusion"].to_numpy(dtype=object),
        label_descriptions={
            label: f"{label} ({', '.join(categories[label]).lower()})"
            for label in target.columns
        },
        hierarchy=LabelHierarchy("schwartz"),
        DESCR=DESCRIPTION,
    )


def _read(path: Path) -> pd.DataFrame:
    # Nothing in these files is quoted: a field that opens with a quote keeps it.
    return pd.read_csv(
        path, sep="\t", index_col="Argument ID", quoting=csv.QUOTE_NONE, na_filter=False
    )
