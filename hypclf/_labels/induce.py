"""Make a hierarchy for classes that come without one."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from hypclf._inputs.tables import show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.node_names import as_name, unused_name

# Ward's linkage takes the distance of every pair, so k-means divides more than these.
MAX_WARD_CLASSES = 10_000
K_MEANS_STEPS = 20
MAX_FLAT_CLASSES = 3
MAX_TWO_LEVEL_CLASSES = 200


def flat_hierarchy(names: Sequence[str]) -> LabelHierarchy:
    """Put every class directly under one root."""
    names = check_classes(names)
    root = unused_name("root", names)
    return LabelHierarchy({root: names})


def induce_hierarchy(names: Sequence[str], vectors: np.ndarray) -> LabelHierarchy:
    """Cluster the classes, by one vector each, into a shallow tree with one root.

    The classes lie two levels down, or three if there are more than 200, and each
    level branches about equally. A group is named after its most central class and the
    number of others in it, such as ``"afraid+3"``.
    """
    names = check_classes(names)
    if len(names) <= MAX_FLAT_CLASSES:
        return flat_hierarchy(names)
    vectors = normalize(vectors - vectors.mean(axis=0))
    n_levels = 2 if len(names) <= MAX_TWO_LEVEL_CLASSES else 3

    taken = set(names)
    edges = []
    stack = [(unused_name("root", taken), np.argsort(names), n_levels)]
    while stack:
        parent, members, levels_left = stack.pop()
        n_groups = round(len(members) ** (1 / levels_left))
        if levels_left == 1 or len(members) <= MAX_FLAT_CLASSES:
            edges += [(parent, names[member]) for member in members]
            continue
        for rows in _cluster(vectors[members], n_groups):
            group = members[rows]
            if len(group) == 1:
                edges.append((parent, names[group[0]]))
                continue
            central = group[np.argmax(vectors[group] @ vectors[group].mean(axis=0))]
            name = unused_name(f"{names[central]}+{len(group) - 1}", taken)
            taken.add(name)
            edges.append((parent, name))
            stack.append((name, group, levels_left - 1))
    return LabelHierarchy(edges)


def _cluster(vectors: np.ndarray, n_groups: int) -> list[np.ndarray]:
    """Give the rows of each of at most `n_groups` clusters."""
    if len(vectors) <= MAX_WARD_CLASSES:
        labels = fcluster(linkage(vectors, "ward"), n_groups, criterion="maxclust")
    else:
        k_means = KMeans(
            n_groups, init="random", n_init=1, max_iter=K_MEANS_STEPS, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            labels = k_means.fit_predict(vectors)  # It warns of equal vectors.
    if labels.min() == labels.max():  # nothing tells the vectors apart
        return np.array_split(np.arange(len(vectors)), n_groups)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def check_classes(names: Sequence[str]) -> list[str]:
    """Refuse classes that cannot be nodes of a hierarchy, or give their names."""
    names = [as_name(name) for name in names]
    if unfit := [name for name in names if not name or name != name.strip()]:
        raise ValueError(
            "Labels must not be blank or have spaces around them; got "
            f"{show_some(unfit)}. Strip them, for instance with Series.str.strip()."
        )
    return names
