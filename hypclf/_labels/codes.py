"""Read a list of codes, in which a code begins with those of its ancestors."""

import re
from collections.abc import Iterable
from itertools import combinations
from typing import Any, NamedTuple

import pandas as pd

from hypclf._inputs.tables import as_table, is_collection, is_empty, show, show_some
from hypclf._labels.checks import warn_if_implausible
from hypclf._labels.graph import Graph, build_graph
from hypclf._labels.node_names import as_name
from hypclf._warnings import warn

_RANGE = re.compile(r"(\S+?)\s*[-\N{EN DASH}]\s*(\S+)")

Parents = dict[str, str | None]


class Span(NamedTuple):
    """The first and the last code of a range. For any other code, both are itself."""

    first: str
    last: str


def read_codes(source: Any, sep: str | None) -> Graph:
    """Read anything that ``LabelHierarchy.from_codes`` takes."""
    if not isinstance(sep, str | None):
        raise ValueError(f"sep must be None or a string such as '.'; got {sep!r}.")
    cells, header = _one_column(source)
    codes = [as_name(cell).strip() for cell in cells]
    spans = {code: _span(code, sep) for code in codes}
    parents = _parents(spans, sep or "")
    if not all(isinstance(cell, str) for cell in cells):
        _refuse_damaged_numbers(codes, parents)
    if sep is None:
        _refuse_two_readings(spans, parents)
    if not any(parents.values()):
        raise ValueError(
            f"No code begins with another, so the hierarchy would be flat. The codes "
            f"are {show_some(codes) or 'missing'}. If they are padded, or the upper "
            "levels are not listed, cut each into its levels for from_paths, as in "
            "[[code[:2], code[:4], code] for code in codes]."
        )
    graph = build_graph((parent, code) for code, parent in parents.items())
    if strays := _strays(parents):
        warn(
            f"Some codes are unlike the rest, and have none above or below them: "
            f"{show_some(strays)}. Each is a leaf. Drop any that is a header, a note "
            "or a section that the other codes do not spell."
        )
    else:
        warn_if_implausible(graph, header)
    return graph


def _one_column(source: Any) -> tuple[list[Any], list[Any]]:
    """Return the cells that are not empty, and the column's name if it has one."""
    source = as_table(source)
    if isinstance(source, pd.DataFrame) and source.shape[1] == 1:
        source = source.iloc[:, 0]
    if isinstance(source, pd.DataFrame) or not is_collection(source):
        raise TypeError(
            f"Expected one column of codes, such as table['code']; got {show(source)}."
        )
    cells = (cell.as_py() if hasattr(cell, "as_py") else cell for cell in source)
    header = [source.name] if isinstance(source, pd.Series) else []
    return [cell for cell in cells if not is_empty(cell)], header


def _span(code: str, sep: str | None) -> Span:
    if sep != "-" and (match := _RANGE.fullmatch(code)):
        first, last = match.groups()
        if _shape(first) == _shape(last) and first < last:
            return Span(first, last)
    return Span(code, code)


def _shape(code: str) -> str:
    """Spell "A01.1" as "a00.0"."""
    return re.sub(r"\d", "0", re.sub(r"[^\W\d]", "a", code))


def _parents(spans: dict[str, Span], sep: str) -> Parents:
    """Give each code the narrowest other one that holds the start of both its ends."""
    # Of two nested ranges, the inner starts later or ends sooner, and so comes first.
    ranges = [code for code, (first, last) in spans.items() if first != last]
    ranges.sort(key=lambda code: spans[code].last)
    ranges.sort(key=lambda code: spans[code].first, reverse=True)
    _refuse_overlaps(ranges, spans)
    by_length: dict[int, list[str]] = {}
    for code in ranges:
        by_length.setdefault(len(spans[code].first), []).append(code)

    def holders(first: str, last: str) -> Iterable[str]:
        for n in range(len(first), 0, -1):
            start, rest = first[:n], first[n:]
            if rest and not (start.endswith(sep) or rest.startswith(sep)):
                continue
            if start == last[:n] and start in spans:
                yield start
            for code in by_length.get(n, ()):
                if spans[code].first <= start and last[:n] <= spans[code].last:
                    yield code

    return {
        code: next((other for other in holders(*span) if other != code), None)
        for code, span in spans.items()
    }


def _refuse_overlaps(ranges: list[str], spans: dict[str, Span]) -> None:
    for later, earlier in combinations(ranges, 2):
        a, b = spans[earlier], spans[later]
        crosses = a.first < b.first <= a.last < b.last
        if a == b or (crosses and len(a.first) == len(b.first)):
            raise ValueError(
                f"The ranges {show(earlier)} and {show(later)} overlap. Correct one "
                "or, if the dash parts the levels of a code, pass sep='-'."
            )


def _refuse_two_readings(spans: dict[str, Span], parents: Parents) -> None:
    linked = (spans[code].first for code, parent in parents.items() if parent)
    for mark in sorted(set(re.findall(r"[\W_]", "".join(linked)))):
        by_parts = _parents({code: _span(code, mark) for code in spans}, mark)
        if differing := [code for code in spans if by_parts[code] != parents[code]]:
            code = differing[0]
            raise ValueError(
                f"The codes can be read in two ways. If every character counts, "
                f"{show(code)} is {_place(parents[code])}: pass sep=''. If only whole "
                f"parts do, it is {_place(by_parts[code])}: pass sep={mark!r}."
            )


def _place(parent: str | None) -> str:
    return "at the top" if parent is None else f"under {show(parent)}"


def _refuse_damaged_numbers(codes: list[str], parents: Parents) -> None:
    """Refuse numbers that may have lost a zero: 01 becomes 1, and 1.10 becomes 1.1."""
    lengths = sorted({len(first) for first, _ in (_span(code, None) for code in codes)})
    above = dict(zip(lengths, [0, *lengths], strict=False))
    for code in filter(lambda code: code.replace(".", "").isdecimal(), codes):
        skips_a_level = len(_span(parents[code] or "", None).first) != above[len(code)]
        if "." in code or skips_a_level or len(parents) < len(codes):
            raise ValueError(
                f"The codes are numbers, such as {code}, and may have lost zeros at "
                "either end. Read the column as text, with dtype=str."
            )


def _strays(parents: Parents) -> list[str]:
    above = set(parents.values())
    lone = [code for code, up in parents.items() if up is None and code not in above]
    shapes = set(map(_shape, parents.keys() - lone))
    return [code for code in lone if _shape(code) not in shapes]
