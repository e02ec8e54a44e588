"""Labels as text: comparing their spellings, and reading them as words."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))
_WORD = re.compile(r"\b[^\W\d]{2,}\b|[^\W\d_a-zA-Z]")
_WORD_BREAK = re.compile(r"[_/>|]|(?<=[a-z]{2})(?=[A-Z][a-z])")
_MARK = re.compile(r"""[^\w.'"()\[\]{}]|_""")  # Points and brackets belong to names.
_PRINTED_LIST = re.compile(r"""\[.*\]|[({](['"].*)?[)}]""", re.DOTALL)
# NumPy prints no commas, and Python would read 'a' 'b' as the one string 'ab'.
_PYTHON_LIST = re.compile(r""".(?:(?:'[^']*'|"[^"]*")(?:,\s*|(?=.$)))*.""")
_LEAST_JOINED = 0.25  # of a mark's cells, as a few names are made of others by chance
# Names with the same words, such as "topic 1" and "topic 2", are a series of codes if
# there are this many of them, and they are this share of all the names.
_SERIES_LENGTH, _SERIES_SHARE = 3, 0.1


def fold(label: Any) -> str:
    """Reduce a label to what remains when case and spacing are ignored.

    Examples
    --------
    >>> fold(" Power:  Dominance") == fold("power: dominance")
    True
    """
    text = unicodedata.normalize("NFKC", str(label)).translate(_INVISIBLE)
    return " ".join(text.casefold().split())


def find_joined(
    cells: Sequence[str], known: Sequence[str] = ()
) -> tuple[list[str], str]:
    """List the cells that are labels joined by any mark, and say how to part them.

    The labels are those `known`, or else the cells' own. A recipe is given only if it
    cuts no name in two: the halves would not be known, or would always occur together.
    """
    advice = "To give a row several labels, pass lists of names"
    if all(map(_PRINTED_LIST.fullmatch, cells)):
        if all(map(_PYTHON_LIST.fullmatch, cells)):
            return [*cells], f"{advice}: y.map(ast.literal_eval)."
        return [*cells], f"{advice}, and not their printed form."

    joined: set[str] = set()
    marks, labels = "", set(map(fold, known or cells))
    for mark in sorted(set(_MARK.findall("".join(cells)))):
        split = {c: p for c in cells if mark in c and len(p := _split(c, mark)) > 1}
        # A label may come first and never alone. So may a word, before a space.
        firsts = set() if known or mark in " _" else {p[0] for p in split.values()}
        allowed = labels | firsts
        found = {cell for cell, parts in split.items() if allowed.issuperset(parts)}
        if found and len(found) >= _LEAST_JOINED * len(split):
            joined, marks = joined | found, marks + mark
    cells_of = defaultdict(set)
    for cell in [*cells, *known] if marks else []:
        for part in _split(cell, marks):
            cells_of[part].add(cell)
    are_apart = len(set(map(frozenset, cells_of.values()))) == len(cells_of)
    if marks and (labels.issuperset(cells_of) if known else are_apart):
        advice += f": y.str.split({f'[{re.escape(marks)}]'!r})"
    return sorted(joined), f"{advice}."


def _split(cell: str, marks: str) -> list[str]:
    parts = cell.translate(dict.fromkeys(map(ord, marks), "\0")).split("\0")
    return [*dict.fromkeys(filter(None, map(fold, parts)))]


def readable(name: str) -> str:
    """Spell an identifier as words.

    Examples
    --------
    >>> readable("banking/freeze_account"), readable("PlayMusic")
    ('banking freeze account', 'Play Music')
    """
    return " ".join(_WORD_BREAK.sub(" ", name).split()) or name


def are_codes(phrases: Sequence[str], is_described: Sequence[bool]) -> np.ndarray:
    """Mark the phrases from which an encoder cannot tell what their label means.

    Those are the ones with no word, and names that differ from many others by a number
    alone. A description with a word is always believed.

    Examples
    --------
    >>> are_codes(["refund", "pay day", "taxes", "w2", "17"], [False] * 5)
    array([False, False, False, False,  True])
    >>> are_codes(["topic:20001037", "topic:20001038"], [False] * 2)
    array([ True,  True])
    """
    words = [tuple(_WORD.findall(phrase.casefold())) for phrase in phrases]
    counts = Counter(words)
    series = min(max(_SERIES_LENGTH, _SERIES_SHARE * len(words)), max(len(words), 2))
    has_word = np.array([bool(own) for own in words])
    in_series = np.array([counts[own] >= series for own in words])
    is_code = has_word & in_series & ~np.asarray(is_described, dtype=bool)

    if np.mean(has_word & ~is_code) > 0.5:  # Among real words, "w2" is one too.
        has_letter = np.array([any(map(str.isalpha, phrase)) for phrase in phrases])
        return is_code | ~has_letter
    return is_code | ~has_word
