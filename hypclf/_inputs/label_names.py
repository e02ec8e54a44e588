"""Labels as text: comparing their spellings, and reading them as words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hypclf._inputs.tables import is_empty

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))
_WORD = re.compile(r"\b[^\W\d]{2,}\b|[^\W\d_a-zA-Z]")
_WORD_BREAK = re.compile(r"[_/>|]|(?<=[a-z]{2})(?=[A-Z][a-z])")
_SEPARATORS = ",;|\n"
_PRINTED_LIST = re.compile(r"\s*[\[({].*[\])}]\s*", re.DOTALL)
# NumPy prints no commas, and Python would read 'a' 'b' as the one string 'ab'.
_ITEMS_WITHOUT_COMMA = re.compile(r"""['"]\s+['"]|^[^'"]*\w\s+\w[^'"]*$""")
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


def split_joined(label: str, separators: str = _SEPARATORS) -> list[str]:
    """Split a cell that lists several labels, even as Python prints a list.

    Examples
    --------
    >>> split_joined("late; broken"), split_joined("['late', 'rude']")
    (['late', 'broken'], ['late', 'rude'])
    """
    parts = re.split(rf"""[{separators}]|['"]\s+['"]""", label)
    return [part.strip(" '\"[]{}") for part in parts]


def splitting_advice(cells: Iterable[str], separators: str = _SEPARATORS) -> str:
    """Say how to make lists of names from cells that each hold several.

    Examples
    --------
    >>> splitting_advice(["late;broken"])
    "To give a row several labels, pass lists of names: y.str.split('[;]')."
    """
    cells = list(cells)
    advice = "To give a row several labels, pass lists of names"
    if not any(map(_PRINTED_LIST.fullmatch, cells)):
        used = "".join(mark for mark in separators if any(mark in c for c in cells))
        return f"{advice}: y.str.split({f'[{used}]'!r})." if used else f"{advice}."
    if any(map(_ITEMS_WITHOUT_COMMA.search, cells)):
        return f"{advice}, and not their printed form."
    return f"{advice}: y.map(ast.literal_eval)."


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


def node_phrases(nodes: list[str], descriptions: Mapping[Any, Any] | None) -> list[str]:
    """Return each node's description, or else its name as words."""
    given = [(descriptions or {}).get(node) for node in nodes]
    return [
        readable(node) if is_empty(text) else str(text)
        for node, text in zip(nodes, given, strict=True)
    ]
