"""Tables that show what a classifier predicts, and which labels to look at again."""

from ._confused_pairs import confused_pairs
from ._label_issues import label_issues
from ._top_labels import top_labels

__all__ = ["confused_pairs", "label_issues", "top_labels"]
