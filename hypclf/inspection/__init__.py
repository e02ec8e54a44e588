"""Tables that show what a classifier predicts, and which rows to look at."""

from ._confused_pairs import confused_pairs
from ._label_issues import label_issues
from ._nearest_examples import nearest_examples
from ._rows_to_label import rows_to_label
from ._top_labels import top_labels

__all__ = [
    "confused_pairs",
    "label_issues",
    "nearest_examples",
    "rows_to_label",
    "top_labels",
]
