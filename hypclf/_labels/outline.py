"""Read tables that write a parent once, and leave the cells below it empty."""

from collections.abc import Iterable, Iterator

from hypclf._inputs.tables import show

Row = list[str | None]
"""The names in a row's cells, up to its last one. An empty cell is None."""


def fill_outline(rows: Iterable[Row]) -> Iterator[list[str]]:
    """Yield each row's whole path, taking its leading empty cells from the row above.

    Unlike filling each column downwards, this never carries a name past the end of
    its branch.
    """
    above: Row = []
    # For each column, the first row that leaves it empty, and the first to repeat it.
    omitted: dict[int, int] = {}
    repeated: dict[int, int] = {}
    for number, row in enumerate(rows):
        if not row:
            yield []
            continue
        indent = next(column for column, name in enumerate(row) if name)
        if None in row[indent:] or (indent and not above):
            raise ValueError(describe_gap(row, number))
        # A branch that skips a level has no name there.
        path = (above + [None] * indent)[:indent] + row[indent:]
        for column, (name, previous) in enumerate(zip(path[:-1], above, strict=False)):
            if name != previous:
                break
            (omitted if column < indent else repeated).setdefault(column, number)
            if column in omitted and column in repeated:
                raise ValueError(
                    f"Row {omitted[column]} leaves level {column + 1} empty, but row "
                    f"{repeated[column]} repeats the name above it there. So the empty "
                    "cell may be a missing name, and it is not taken from the row "
                    "above. Write the missing names in."
                )
        above = path
        yield list(filter(None, path))


def describe_gap(row: Row, number: int) -> str:
    """Say that a row has an empty cell which nothing can be known to stand for."""
    return (
        f"Row {number} has an empty cell before its last name, and was read as "
        f"{show(row)}. Nothing says which name, if any, belongs there. Every column "
        "must be a level, and a row must name all its ancestors or, in a hierarchy, "
        "leave the first ones to the row above."
    )
