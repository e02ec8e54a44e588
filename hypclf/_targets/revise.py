"""Rows' labels as they change: by a crosswalk, or because a text is labelled again."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .space import LabelSpace
from .targets import ClassSetTargets, ClassTargets, MultiLabelTargets, Targets

# Where the rows of one text disagree, a label needs this share of their weight.
_MAJORITY = 0.6


def relabel(
    targets: Targets, old: LabelSpace, lineage: sparse.csr_array, are_lists: np.ndarray
) -> tuple[Targets, np.ndarray]:
    """Return the targets in terms of what the old labels became, and the rows left.

    A merge is an "or", and a split leaves its rows at the branch. The row of a class
    that was dropped is not left. ``are_lists`` marks the rows that named all their
    labels, and so lack any that is new.
    """
    if isinstance(targets, MultiLabelTargets):
        return _relabel_tags(targets, lineage, are_lists), np.ones(len(targets), bool)
    assert isinstance(targets, ClassTargets)
    names = old.classes.astype(object)
    if isinstance(targets, ClassSetTargets):
        names = np.append(names, targets.set_labels)
    is_labelled = targets.is_labelled
    used, places = np.unique(targets.codes[is_labelled], return_inverse=True)
    sets = (targets.class_sets[used] @ lineage).astype(bool)
    sets.sort_indices()

    sizes, n_labels = np.diff(sets.indptr), lineage.shape[1]
    codes_of_used = np.full(len(used), ClassSetTargets.ANY)
    codes_of_used[sizes == 1] = sets[sizes == 1].indices
    codes_of_used[sizes > 1] = n_labels + np.arange(np.sum(sizes > 1))
    codes = targets.codes.copy()
    codes[is_labelled] = codes_of_used[places]
    found = ClassSetTargets(codes, n_labels, sets[sizes > 1], names[used][sizes > 1])
    return found, found.is_labelled == is_labelled


def _relabel_tags(
    targets: MultiLabelTargets, lineage: sparse.csr_array, are_lists: np.ndarray
) -> MultiLabelTargets:
    is_split = np.diff(lineage.indptr) > 1
    whole = sparse.csr_array(lineage.multiply(~is_split[:, None]))
    flags = (targets.flags.astype(bool) @ whole).astype(np.uint8)
    flags.eliminate_zeros()

    patterns = targets.patterns.astype(bool) @ lineage
    is_new = sparse.csr_array(lineage.sum(axis=0)[None] == 0)
    with_new = patterns + is_new[np.zeros(patterns.shape[0], np.intp)]
    relabelled = MultiLabelTargets(
        flags,
        sparse.vstack([with_new, patterns], "csr"),
        targets.pattern_of_row + patterns.shape[0] * are_lists,
    )

    # A text has some part of a tag that was split, and a merged tag if it has any part.
    is_merged = lineage @ (lineage.sum(axis=0) > 1)
    rows = np.flatnonzero(targets.flags @ (is_split | is_merged))
    gaps = relabelled[rows].gaps + targets.flags[rows].astype(bool) @ lineage
    return _with_gaps(relabelled, rows, gaps > flags[rows].astype(bool))


def consensus(targets: Targets, texts: np.ndarray, weights: np.ndarray) -> Targets:
    """Give each text the labels of its rows, where most of their weight agrees.

    ``texts`` numbers each row's text, in ascending order from 0. A near tie leaves a
    text without a label, or a cell unjudged.

    Examples
    --------
    >>> targets = ClassTargets(np.array([0, 1, 0, 1]), n_labels=2)
    >>> consensus(targets, np.array([0, 0, 1, 1]), np.array([1, 9, 1, 1])).y
    array([ 1, -1])
    """
    firsts = np.flatnonzero(np.diff(texts, prepend=-1))
    shape = len(firsts), len(texts)
    owners = sparse.csr_array((weights, (texts, np.arange(len(texts)))), shape=shape)
    totals = owners.sum(axis=1)
    if isinstance(targets, ClassTargets):
        targets = targets.as_sets()
        votes = (owners @ targets.code_indicator()).tocoo()
        wins = votes.data >= _MAJORITY * totals[votes.row]
        codes = np.full(len(firsts), ClassSetTargets.ANY)
        codes[votes.row[wins]] = votes.col[wins]
        return replace(targets, codes=codes)

    assert isinstance(targets, MultiLabelTargets)
    repeated = np.flatnonzero(np.bincount(texts) > 1)
    if not len(repeated):
        return targets
    rows = np.flatnonzero(np.isin(texts, repeated))
    shares = sparse.csr_array(owners.multiply(1 / totals[:, None]))[repeated][:, rows]
    yes, gaps = shares @ targets.flags[rows], shares @ targets[rows].gaps
    # With a share g unjudged, a majority of the rest is yes + majority * g >= majority.
    has = (yes + _MAJORITY * gaps).multiply(yes > 0) >= _MAJORITY
    may_have = yes + (1 - _MAJORITY) * gaps > 1 - _MAJORITY - np.finfo(np.float32).eps
    return _with_rows(targets[firsts], repeated, has, may_have > has)


def fill_gaps(targets: Targets, rows: np.ndarray, earlier: Targets) -> Targets:
    """Give these rows' unjudged cells the values of some earlier rows."""
    if not isinstance(targets, MultiLabelTargets):
        return targets
    assert isinstance(earlier, MultiLabelTargets)
    gaps = targets[rows].gaps
    flags = targets.flags[rows] + earlier.flags.multiply(gaps)
    return _with_rows(targets, rows, flags, gaps.multiply(earlier.gaps))


def _with_rows(
    targets: MultiLabelTargets,
    rows: np.ndarray,
    flags: sparse.csr_array,
    gaps: sparse.csr_array,
) -> MultiLabelTargets:
    sources = np.arange(len(targets))
    sources[rows] = len(targets) + np.arange(len(rows))
    all_flags = sparse.vstack([targets.flags, flags], "csr", np.uint8)[sources]
    all_flags.eliminate_zeros()
    return _with_gaps(replace(targets, flags=all_flags), rows, gaps)


def _with_gaps(
    targets: MultiLabelTargets, rows: np.ndarray, gaps: sparse.csr_array
) -> MultiLabelTargets:
    """Give some rows patterns of their own, and drop those that no row has."""
    pattern_of_row = targets.pattern_of_row.copy()
    pattern_of_row[rows] = targets.patterns.shape[0] + np.arange(len(rows))
    used, pattern_of_row = np.unique(pattern_of_row, return_inverse=True)
    patterns = sparse.vstack([targets.patterns, gaps], "csr", bool)[used]
    patterns.eliminate_zeros()
    return MultiLabelTargets(targets.flags, patterns, pattern_of_row)
