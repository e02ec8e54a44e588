"""Score the default encoder in three languages, and fix_spelling on misspelt texts.

    python examples/benchmarks/languages.py --data-dir DATA

MASSIVE gives ten rows a class, and NAICS all its rows. To misspell a text, half of its
words of four letters or more have one letter dropped, swapped, replaced or added.
"""

import copy
import re
import string
import warnings
from dataclasses import replace

import joblib
import numpy as np
from bench import MINILM, make_parser, parse
from experiments import default_classifier

ENCODERS = {
    "english": MINILM,
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}


def misspelt(texts, rng):
    def slip(match):
        word = match[0]
        if rng.random() < 0.5:
            return word
        i, letter = rng.integers(len(word) - 1), rng.choice([*string.ascii_lowercase])
        first, second = word[i : i + 2]
        ways = [second, second + first, letter + second, first + letter + second]
        return word[:i] + rng.choice(ways) + word[i + 2 :]

    return [re.sub(r"[^\W\d_]{4,}", slip, text) for text in texts]


def fitted(data, encoder, bench):
    """Return a model that corrects spelling, from the work folder if it is there."""
    path = bench.work_dir / "models" / data / f"{encoder}_fix_spelling.joblib"
    if not path.exists():
        task = bench.task(data)
        name = bench.encoder(ENCODERS.get(encoder, encoder))
        clf = default_classifier(task, bench, seed=0)
        clf.set_params(encoder=name, fix_spelling=True)
        clf.fit(*(task.train if data == "naics" else task.few_rows(10, seed=0)))
        path.parent.mkdir(parents=True, exist_ok=True)
        joblib.dump(clf, path)
    return joblib.load(path)


def uncorrected(clf):
    """Return the model that fix_spelling=False gives, whose training is the same."""
    plain = copy.copy(clf)
    plain._model_ = replace(clf._model_, words=None)
    return plain


def main():
    bench, _ = parse(make_parser(__doc__))
    warnings.filterwarnings("ignore", ".*do not look like English")
    for data in "massive_en", "massive_de", "massive_fr", "massive_mixed", "naics":
        X, y = getattr(bench.task(data), bench.split)
        clf = fitted(data, "auto", bench)
        plain = uncorrected(clf)
        figures = {"auto": plain.score(X, y)}
        for encoder, name in ENCODERS.items():
            if data != "naics":
                is_same = name == clf.encoder_
                other = plain if is_same else uncorrected(fitted(data, encoder, bench))
                figures[encoder] = other.score(X, y)
        slips = misspelt(X, np.random.default_rng(0))
        figures["clean_fixed"] = clf.score(X, y)
        figures["misspelt"] = plain.score(slips, y)
        figures["misspelt_fixed"] = clf.score(slips, y)
        bench.record(f"languages/{data}", 0, figures)


if __name__ == "__main__":
    main()
