"""Keep count of the rows' words, for ``fix_spelling``.

A row's own words are listed, so no later change to the list alters its vector. Only the
totals are kept, which do not say what words stood together.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from hypclf._model.model import Model
from hypclf._model.reading import count_words, make_speller, with_phrases
from hypclf._model.rows import Rows
from hypclf._parameters import TextParameters
from hypclf.serving import Text

from .context import FitContext, Mode


def words_of_table(
    params: TextParameters, mode: Mode, earlier: Model | None, rows: Rows
) -> dict[str, int] | None:
    """Return the earlier counts, with the texts that joined the table or left it."""
    if earlier is not None and mode is Mode.REMAP:  # Its table stays until a refit.
        return earlier.words
    if not params.fix_spelling:
        return None
    if params._precomputed:
        raise ValueError(
            "fix_spelling needs texts, but with encoder='precomputed' X holds "
            "features. Pass fix_spelling=False."
        )
    if earlier is not None and earlier.words is not None:
        return _recounted(earlier.words, earlier.rows or rows[:0], rows)
    if not rows.has_text.all():
        raise ValueError(
            "fix_spelling needs the words of the rows that the model has kept, and it "
            "has not kept their texts. Fit a new model on all the rows."
        )
    return _recounted({}, rows[:0], rows)


def with_validation_corrected(
    context: FitContext, words: dict[str, int] | None
) -> FitContext:
    """Read ``X_val`` as the fitted model will, so that it calibrates that model."""
    rows = context.call.validation
    if words is None or context.encoder is None or not len(rows):
        return context
    counts = with_phrases(words, context.phrases, context.ancestors.phrases)
    rows = replace(rows, inputs=make_speller(counts, context.encoder)(rows.inputs))
    return replace(context, call=replace(context.call, validation=rows))


def without_words_of(
    model: Model, texts: list[Text], digests: np.ndarray
) -> dict[str, int] | None:
    """Return the counts less some kept texts, which the table itself may not hold."""
    if model.words is None or model.rows is None:
        return model.words
    text_of = dict(zip(digests, texts, strict=True))
    counted = np.intersect1d(digests, model.rows.digests[model.rows.has_weight])
    return dict(Counter(model.words) - count_words(map(text_of.__getitem__, counted)))


def _recounted(words: dict[str, int], before: Rows, after: Rows) -> dict[str, int]:
    """Follow a change of the table, as far as its texts are at hand."""
    counts = Counter(words) + _only_in(after, before) - _only_in(before, after)
    return dict(sorted(counts.items()))


def _only_in(rows: Rows, others: Rows) -> Counter[str]:
    is_own = ~np.isin(rows.digests, others.digests[others.has_weight])
    counts = is_own & rows.has_weight & rows.has_text
    text_of = dict(zip(rows.digests[counts], rows.texts[counts], strict=True))
    return count_words(text_of.values())
