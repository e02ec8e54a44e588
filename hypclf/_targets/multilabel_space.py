"""The label space of y with any number of labels a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hypclf._inputs.label_names import fold
from hypclf._inputs.tables import check_column_names
from hypclf._labels.node_names import describe_unknown

from .cells import Table, read_y
from .retired import refuse_retired, replaced
from .space import LabelSpace
from .targets import MultiLabelTargets


@dataclass(frozen=True, eq=False)
class MultiLabelSpace(LabelSpace):
    """Labels, of which each row has any number."""

    columns: tuple[str, ...] | None = None  # y's column names, where it had them

    multilabel = True

    def encode(self, y: Any, n_rows: int | None, name: str = "y") -> MultiLabelTargets:
        """Read a table with the columns that the fit had, or lists of names.

        Examples
        --------
        >>> space = MultiLabelSpace(np.arange(2), ("cold", "warm"))
        >>> space.encode([["warm"], ["warm"]], n_rows=2).y.tolist()
        [[0, 1], [0, 1]]
        """
        table = self.read(y, n_rows, name)
        unknown = set(table.names or ()).difference(self.keys, self.columns or ())
        refuse_retired(sorted(unknown), replaced(self.retired), name)
        if table.from_lists:
            # A fold's y may have labels that its training rows lacked.
            return self.encode_table(table, self.positions_of(table.names or (), name))

        if table.names is not None and self.columns is not None:
            # By name, as in `fit`, where ``classes`` or a warm start sets the order.
            if sorted(table.names) == sorted(self.columns):
                return self.encode_table(table, self.positions_of(table.names, name))
            check_column_names(table.names, self.columns, name)
        elif not set(table.names or ()).isdisjoint(self.names or ()):
            check_column_names(table.names or (), self.names or (), name)
        if table.shape[1] != len(self):
            raise self._shape_error(table.shape, name)
        return self.encode_table(table, np.arange(len(self)))

    def read(self, y: Any, n_rows: int | None, name: str = "y") -> Table:
        """Parse y, which must be a table or lists."""
        table = read_y(y, n_rows, name, multilabel=True)
        if not isinstance(table, Table):
            raise self._shape_error(table.shape, name)
        return table

    def encode_table(self, table: Table, positions: np.ndarray) -> MultiLabelTargets:
        """Give each column to the label at its position, or with -1 to none.

        A label with no column was not judged, unless the table is lists of names.
        """
        columns = np.flatnonzero(positions >= 0)
        ones = np.ones(len(columns), np.uint8)
        moves = sparse.csr_array(
            (ones, (columns, positions[columns])), shape=(len(positions), len(self))
        )
        flags = table.flags @ moves
        is_absent = ~np.isin(self.classes, positions) & (not table.from_lists)
        absent = sparse.csr_array(is_absent[None])
        if not table.unjudged.nnz:
            pattern_of_row = np.zeros(len(table), np.intp)
            return MultiLabelTargets(flags, absent, pattern_of_row, table.from_lists)
        gaps = (table.unjudged @ moves + absent[np.zeros(len(table), np.intp)]) > 0
        return MultiLabelTargets(flags, gaps, np.arange(len(table)))

    def positions_of(self, labels: Sequence[str], name: str) -> np.ndarray:
        """Find each label that lists of names mention, or give -1."""
        if not labels:
            return np.empty(0, np.intp)
        names = self.require_names(f"the lists of names in {name}")
        positions = pd.Index(names).get_indexer(pd.Index(labels))
        if self.columns is not None:  # ``label_names`` may have renamed the columns.
            by_column = pd.Index(self.columns).get_indexer(pd.Index(labels))
            positions = np.where(by_column >= 0, by_column, positions)

        folded = set(map(fold, names))
        unknown = [labels[index] for index in np.flatnonzero(positions < 0).tolist()]
        if misspelt := [label for label in unknown if fold(label) in folded]:
            raise ValueError(describe_unknown(misspelt, names, "the model's labels"))
        return positions

    def _shape_error(self, shape: tuple[int, ...], name: str) -> ValueError:
        return ValueError(
            f"{name} has shape {shape}, but fit was given {len(self)} label columns. "
            f"Pass {name} in the same form."
        )

    def _spellings(self) -> list[Sequence[Any] | None]:
        return [self.classes.tolist(), self.columns, self.names]

    def _why_unnamed(self) -> tuple[str, str]:
        return (
            "the columns of y have none",
            "drop y's column names, so with them pass list(y.columns)",
        )
