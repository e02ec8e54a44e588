"""Read a misspelt word as the listed word that it is one slip away from."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from .texts import Text, as_string

# What lies between spaces and punctuation. `\w` would split a word at a vowel sign.
_WORD = re.compile(r"[^\s!-/:-@\[-`{-~¡-¿\u2000-\u206f]+")
# What stands between two spaces is a code or an address, if it has one of these.
_SIGN_OF_CODE = re.compile(r"[\d_@]|://")
_SHORTEST, _LONGEST = 3, 40
# From this character on, most scripts have signs for syllables or for whole words.
_END_OF_ALPHABETS = "\u2000"
_ANY_LETTER = "?"


def words_in(text: Text) -> list[str]:
    """Return a text's words in lower case, but for those in codes and addresses.

    >>> words_in("Re-send AB-12 to jo@example.org, please!")
    ['re', 'send', 'to', 'please']
    """
    text = as_string(text).lower()
    if _SIGN_OF_CODE.search(text):
        text = " ".join(x for x in text.split() if not _SIGN_OF_CODE.search(x))
    return _WORD.findall(text)


def is_spelt(word: str) -> bool:
    """Say whether a word is one that can be listed, or be corrected."""
    fits = _SHORTEST <= len(word) <= _LONGEST
    return fits and word.isalpha() and max(word) < _END_OF_ALPHABETS


class Speller:
    """Corrects the words that neither a list nor the tokenizer knows.

    A slip is a letter that is dropped, added or replaced, or swapped with the next.

    Parameters
    ----------
    words : sequence of str
        In lower case. Of several that are one slip away, the first is taken.
    is_one_token : callable
        Says whether the tokenizer knows a word.

    Examples
    --------
    >>> speller = Speller(["roof", "leaky", "root"], is_one_token={"room"}.__contains__)
    >>> speller(["Laeky roo, room roo-12"])
    ['Leaky roof, room roo-12']
    """

    def __init__(
        self, words: Sequence[str], is_one_token: Callable[[str], bool]
    ) -> None:
        self.words = words
        self._is_one_token = is_one_token
        self._rank_of_word = {word: rank for rank, word in enumerate(words)}

    @cached_property
    def _rank_of_pattern(self) -> dict[str, int]:
        """For each listed word with one letter left open, the first word that fits."""
        return {
            f"{word[:i]}{_ANY_LETTER}{word[i + 1 :]}": rank
            for word, rank in reversed(self._rank_of_word.items())
            for i in range(len(word))
        }

    def __call__(self, texts: Sequence[Text]) -> list[Any]:
        """Return the texts, or the rows of a table, as they are to be read."""
        parts = set(" ".join(map(as_string, texts)).split())
        changes = {
            part: fixed
            for part in parts.difference(self._rank_of_word)
            if not _SIGN_OF_CODE.search(part)
            and (fixed := _WORD.sub(self._corrected, part)) != part
        }

        def fix(text: Text) -> Text:
            if not isinstance(text, str):
                return tuple(map(as_string, map(fix, text)))
            if changes.keys().isdisjoint(text.split()):
                return text
            return "".join([changes.get(x, x) for x in re.split(r"(\s+)", text)])

        return list(map(fix, texts) if changes else texts)

    def _corrected(self, match: re.Match[str]) -> str:
        typed, word = match[0], match[0].lower()
        if word in self._rank_of_word or not is_spelt(word):
            return typed
        if self._is_one_token(typed) or (word != typed and self._is_one_token(word)):
            return typed
        ranks = [rank for rank in self._one_slip_away(word) if rank is not None]
        if not ranks:
            return typed
        listed = self.words[min(ranks)]
        if typed.isupper():
            return listed.upper()
        return listed.capitalize() if typed[0].isupper() else listed

    def _one_slip_away(self, word: str) -> Iterator[int | None]:
        """Undo each slip at each place, and yield the rank of any word that results."""
        of_word, of_pattern = self._rank_of_word.get, self._rank_of_pattern.get
        for i, letter in enumerate(word):
            before, after = word[:i], word[i + 1 :]
            yield of_pattern(f"{before}{_ANY_LETTER}{letter}{after}")  # dropped
            yield of_pattern(f"{before}{_ANY_LETTER}{after}")  # replaced
            yield of_word(before + after)  # added
            yield of_word(f"{before}{after[:1]}{letter}{after[1:]}")  # swapped
        yield of_pattern(word + _ANY_LETTER)
