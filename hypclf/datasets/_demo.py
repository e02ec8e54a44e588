"""The bundled demo sentences."""

from importlib.resources import files
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._sklearn import validate_params

FAMILIES = {
    "anger": ["annoyed", "furious"],
    "fear": ["afraid", "terrified"],
    "joy": ["grateful", "proud"],
    "sadness": ["lonely", "sad"],
}
DESCRIPTION = """\
Demo emotions: 320 English sentences, 40 for each of 8 emotions in 4 families.

A language model wrote and labelled them. They are cleaner than real text, so use
them for demos and tests, and never to measure quality.
"""


@validate_params({"return_X_y": ["boolean"]}, prefer_skip_nested_validation=True)
def load_demo_emotions(*, return_X_y: bool = False) -> Any:
    """Load 320 model-written sentences, labelled with 8 emotions in 4 families.

    The two emotions of a family are easy to confuse, and few sentences name their
    own. They are cleaner than real text: use them for demos, not to measure quality.

    Parameters
    ----------
    return_X_y : bool, default=False
        Whether to return ``(data, target)`` in place of a Bunch.

    Returns
    -------
    Bunch or tuple
        data : list of str
            The sentences, in shuffled order.
        target : ndarray of shape (320,)
            The name of each sentence's emotion.
        target_names : list of str
            The emotions, sorted.
        hierarchy : LabelHierarchy
            The root ``"emotion"``, the families, and their emotions.
        DESCR : str
            A description of the data.

    Examples
    --------
    >>> from hypclf.datasets import load_demo_emotions
    >>> demo = load_demo_emotions()
    >>> len(demo.data), demo.target_names[:4]
    (320, ['afraid', 'annoyed', 'furious', 'grateful'])
    """
    with (files("hypclf.datasets") / "demo_emotions.csv").open("rb") as file:
        rows = pd.read_csv(file)
    data, target = rows["text"].tolist(), rows["label"].to_numpy(dtype=object)
    if return_X_y:
        return data, target
    return Bunch(
        data=data,
        target=target,
        target_names=sorted(set(target)),
        hierarchy=LabelHierarchy({"emotion": FAMILIES}),
        DESCR=DESCRIPTION,
    )
