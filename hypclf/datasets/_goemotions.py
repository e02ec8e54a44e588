"""GoEmotions (Demszky et al., 2020)."""

import os
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._sklearn import validate_params
from hypclf.datasets._source import FETCH_CONSTRAINTS, Source

SOURCE = Source(
    folder="goemotions",
    url="https://github.com/google-research/google-research/raw/master/goemotions/data/",
    hashes={
        "train.tsv": "1c254a142be5c00e80d819b9ae1bbd36d94b2eeb8f4b1271846508d57e57d9c5",
        "dev.tsv": "575489c079c9de1097062a01738f998590d6b7ead66dd1c9fd1d2ba01fd8bc62",
        "test.tsv": "0587b2dd8b27b97352adbfc3fb083d46005c8946657fdc2b1ca8b1cc7f1f8be4",
    },
)
FILES = {"train": "train.tsv", "validation": "dev.tsv", "test": "test.tsv"}
# In the order of the codes in the files.
EMOTIONS = (
    *("admiration", "amusement", "anger", "annoyance", "approval", "caring"),
    *("confusion", "curiosity", "desire", "disappointment", "disapproval", "disgust"),
    *("embarrassment", "excitement", "fear", "gratitude", "grief", "joy", "love"),
    *("nervousness", "optimism", "pride", "realization", "relief", "remorse"),
    *("sadness", "surprise", "neutral"),
)
DESCRIPTION = """\
GoEmotions: English Reddit comments, labelled with 27 emotions and neutral.

Made by Demszky et al. (2020) at Google, and labelled by their raters.
Licence: CC BY 4.0.
"""


@validate_params(
    {**FETCH_CONSTRAINTS, "single_label": ["boolean"]},
    prefer_skip_nested_validation=True,
)
def fetch_goemotions(
    *,
    subset: str = "train",
    single_label: bool = False,
    data_home: str | os.PathLike | None = None,
    return_X_y: bool = False,
) -> Any:
    """Load GoEmotions: Reddit comments, labelled with 27 emotions and neutral.

    Made by Demszky et al. (2020) at Google and labelled by their raters, under
    CC BY 4.0. A file that is absent from ``data_home`` is downloaded from the makers'
    GitHub repository. Downloading is tested against a local server only: the real
    address is untested.

    Parameters
    ----------
    subset : {"train", "validation", "test"}, default="train"
        The makers' split, of 43,410, 5,426 or 5,427 comments.
    single_label : bool, default=False
        Whether to keep only the comments with one label that is not ``neutral``, as
        the HypEmo paper does: 23,485, 2,956 or 2,984. Their letter case is kept.
    data_home : str or path-like, default=None
        The folder whose ``goemotions`` subfolder holds ``train.tsv``, ``dev.tsv`` and
        ``test.tsv``. By default, ``hypclf`` in the user's cache folder.
    return_X_y : bool, default=False
        Whether to return ``(data, target)`` in place of a Bunch.

    Returns
    -------
    Bunch or tuple
        data : list of str
            The comments.
        target : DataFrame of shape (n_samples, 28) or ndarray of shape (n_samples,)
            A 0/1 column for each label; with ``single_label``, each label's name.
        target_names : list of str
            The labels, without ``neutral`` if ``single_label`` is set.
        hierarchy : LabelHierarchy
            The built-in ``"goemotions"`` hierarchy.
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
    >>> from hypclf.datasets import fetch_goemotions
    >>> X, y = fetch_goemotions(single_label=True, return_X_y=True)  # doctest: +SKIP
    """
    # A comment may read "NA" or "null". Those that hold quotes are quoted as in CSV.
    rows = pd.read_csv(
        SOURCE.fetch(FILES[subset], data_home),
        sep="\t",
        names=["text", "codes", "id"],
        dtype=str,
        na_filter=False,
    )
    codes = [str(code) for code in range(len(EMOTIONS))]
    target = rows["codes"].str.get_dummies(",").reindex(columns=codes, fill_value=0)
    target.columns = names = list(EMOTIONS)
    if single_label:
        kept = (target.sum(axis="columns") == 1) & (target["neutral"] == 0)
        rows = rows[kept]
        target = np.array(target[kept].idxmax(axis="columns"), dtype=object)
        names.remove("neutral")

    data = rows["text"].tolist()
    if return_X_y:
        return data, target
    return Bunch(
        data=data,
        target=target,
        target_names=names,
        hierarchy=LabelHierarchy("goemotions"),
        DESCR=DESCRIPTION,
    )
