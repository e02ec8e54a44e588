"""Warnings point at the user's line, and a search gives each once."""

import warnings

import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from hypclf import HypEmoClassifier, LabelHierarchy


def test_a_search_warns_once_at_the_users_line(tiny_encoder, tree, texts, labels):
    flipped = [(child, parent) for parent, child in tree]
    clf = HypEmoClassifier(flipped, encoder=tiny_encoder, max_length=6, max_epochs=1)
    clf.set_params(embedder__max_iter=1)
    search = GridSearchCV(make_pipeline(clf), {"hypemoclassifier__dropout": [0, 0.1]})
    for _ in range(2):  # Another search warns again.
        with warnings.catch_warnings(record=True, action="always") as caught:
            search.set_params(cv=2).fit(texts, labels)
        assert [warning.filename for warning in caught] == [__file__] * 2
        assert "reversed" in str(caught[0].message)
        assert "truncated" in str(caught[1].message)


def test_a_direct_call_warns_at_its_own_line():
    with pytest.warns(UserWarning, match="reversed") as caught:
        LabelHierarchy({"glad": "warm", "proud": "warm"})
    assert caught[0].filename == __file__
