"""Tell English from other languages, by the words that an English tokenizer lacks."""

from collections.abc import Sequence

from scipy.special import bdtrc

from hypclf.serving import Text, as_string, words_in

from .tokens import Tokenizer

# The default encoder loses about 15 points on a text in another language, and the
# multilingual one 2 on English. So from this share of such texts on, the second pays.
_FAIR_SHARE = 0.15
# This share of English jargon looks foreign. Among few texts, the count must be too
# high to come from that by more than this chance.
_SHARE_IN_JARGON, _CHANCE = 0.06, 0.001
# In UTF-8, in which a word of two Chinese signs is as long as one of six letters.
_BYTES_OF_A_WORD, _BYTES_OF_EVIDENCE = 4, 12
_MAX_TEXTS, _MAX_CHARACTERS = 500, 300


def has_other_languages(texts: Sequence[Text], english: Tokenizer) -> bool:
    """Say whether a fair share of the texts are not English, from an even sample."""
    sample = set(texts[:: 1 + len(texts) // _MAX_TEXTS])
    n_foreign = sum(_looks_foreign(text, english) for text in sample)
    if not n_foreign or n_foreign < _FAIR_SHARE * len(sample):
        return False
    return bool(bdtrc(n_foreign - 1, len(sample), _SHARE_IN_JARGON) < _CHANCE)


def _looks_foreign(text: Text, english: Tokenizer) -> bool:
    """Say whether the tokenizer lacks most of a text's words, and not just a name."""
    words = [
        word
        for word in words_in(as_string(text)[:_MAX_CHARACTERS])
        if word[0].isalpha() and len(word.encode()) >= _BYTES_OF_A_WORD
    ]
    lacking = [word for word in words if not english.has_token(word)]
    n_bytes = len("".join(lacking).encode())
    return 2 * len(lacking) > len(words) and n_bytes >= _BYTES_OF_EVIDENCE
