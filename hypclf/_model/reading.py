"""What a model makes of texts before it encodes them: their spelling and language."""

from collections import Counter
from collections.abc import Iterable

from hypclf._nn.encoder import Encoder
from hypclf._nn.languages import has_other_languages
from hypclf._nn.pretrained import ENGLISH, MULTILINGUAL
from hypclf._warnings import warn
from hypclf.serving import Speller, Text, is_spelt, words_in

from .model import Model
from .phrases import Phrases
from .prediction import Inputs


def as_read(model: Model, inputs: Inputs) -> Inputs:
    """Return the inputs as the encoder is to get them, with any spelling corrected."""
    if not isinstance(inputs, list):
        return inputs
    if (speller := speller_of(model)) is not None:
        inputs = speller(inputs)
    warn_of_other_languages(model, inputs)
    return inputs


def warn_of_other_languages(model: Model, texts: list[Text]) -> None:
    """Warn, once for each model, if its encoder is English and the texts are not."""
    if model.encoder_name != ENGLISH or "has_warned" in model.derived:
        return
    assert model.network.encoder is not None
    if has_other_languages(texts, model.network.encoder.tokenizer):
        model.derived["has_warned"] = True
        warn(
            "Many of these texts do not look like English, which is all that this "
            "model's encoder reads well. For other languages, fit a new model with "
            f"encoder={MULTILINGUAL!r}."
        )


def speller_of(model: Model) -> Speller | None:
    """Return what corrects a text, if the model was fitted with ``fix_spelling``."""
    if model.words is None:
        return None
    if "speller" not in model.derived:
        assert model.network.encoder is not None
        counts = with_phrases(model.words, model.phrases, model.ancestor_phrases)
        model.derived["speller"] = make_speller(counts, model.network.encoder)
    return model.derived["speller"]


def make_speller(counts: dict[str, int], encoder: Encoder) -> Speller:
    """Return a speller that prefers the commoner word, and then the earlier letter."""
    words = sorted(counts, key=lambda word: (-counts[word], word))
    return Speller(words, encoder.tokenizer.is_one_token)


def with_phrases(counts: dict[str, int], *phrases: Phrases) -> dict[str, int]:
    """Add the phrases' words to the counts of the rows'."""
    texts = {text for some in phrases for text in some.texts}
    return dict(sorted((Counter(counts) + count_words(texts)).items()))


def count_words(texts: Iterable[Text]) -> Counter[str]:
    """Count the texts that have each word."""
    counts = Counter(word for text in texts for word in set(words_in(text)))
    return Counter({word: n for word, n in counts.items() if is_spelt(word)})
