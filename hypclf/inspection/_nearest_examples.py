"""Each text's likeliest labels, with the example behind each."""

from numbers import Integral
from typing import Any

import pandas as pd

from hypclf._sklearn import HasMethods, Interval, num_samples, validate_params
from hypclf._view.view import view_of
from hypclf._warnings import one_call
from hypclf.serving import suggestion_columns

from ._tables import index_of


@one_call()
@validate_params(
    {
        "clf": [HasMethods("predict_proba")],
        "k": [Interval(Integral, 1, None, closed="left")],
    },
    prefer_skip_nested_validation=True,
)
def nearest_examples(clf: Any, X: Any, k: int = 3) -> pd.DataFrame:
    """Suggest labels for each text, and cite the nearest example of each label.

    A model's examples are its labels' phrases and the rows that it has kept, as
    ``examples_`` lists them. A row that has only a branch is not cited.

    Parameters
    ----------
    clf : estimator
        A fitted ``HypEmoClassifier`` or ``GroupedBertClassifier``: alone, in a
        Pipeline, a search or this package's wrappers, or as an
        :class:`~hypclf.serving.OnnxClassifier`.
    X : array-like of shape (n_samples, ...)
        The texts, as ``predict_proba`` takes them.
    k : int, default=3
        How many labels to give for each text, at most.

    Returns
    -------
    DataFrame
        A line for each text and label, the likeliest label first, with the text's
        index in `X`. The last three columns are empty for a label with no example.

        - ``row``: the text's position in `X`.
        - ``label``, ``title`` and ``proba``: the label, its first phrase, and what
          ``predict_proba`` gives it.
        - ``example``: the label's example that is most like the text. A row that was
          kept without its text is given by its ``index`` in ``examples_``.
        - ``kind``: ``"phrase"`` or ``"row"``.
        - ``similarity``: the cosine between the two vectors, about the mean of all
          the examples.

    See Also
    --------
    top_labels : The likeliest labels of any classifier, at any depth.

    Examples
    --------
    >>> from hypclf import HypEmoClassifier
    >>> X, y = [[0, 1], [1, 4], [4, 0], [3, 1]], ["low", "low", "high", "high"]
    >>> clf = HypEmoClassifier(encoder="precomputed", keep_rows="vectors").fit(X, y)
    >>> nearest_examples(clf, [[1, 5]], k=1)[["row", "label", "example", "kind"]]
       row label example kind
    0    0   low       1  row
    """
    view = view_of(clf)
    if not num_samples(X):
        raise ValueError("X has no rows. Pass at least one text.")
    columns = suggestion_columns(view.suggestions(X, k), view.labels)
    return pd.DataFrame(columns, index=index_of(X)[columns["row"]])
