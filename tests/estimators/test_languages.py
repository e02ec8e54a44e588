"""The default encoder follows the language of the first rows."""

import gzip
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from tiny_models import LABELS, make_texts, save_tiny_encoder

import hypclf
from hypclf._nn import encoder as encoder_module
from hypclf._nn.encoder import Encoder
from hypclf._nn.languages import has_other_languages
from hypclf._nn.pretrained import ENGLISH, MULTILINGUAL

X, y = make_texts(60)
GERMAN = [f"{text} wirklich heute ziemlich glücklich darüber gewesen" for text in X]
NOT_ENGLISH = "do not look like English"

pytestmark = pytest.mark.filterwarnings("ignore:.*(unknown tokens|truncated)")


@pytest.fixture(scope="module")
def folders(tiny_encoder, tmp_path_factory):
    other = save_tiny_encoder(tmp_path_factory.mktemp("other"), "bert", hidden_size=8)
    return {ENGLISH: tiny_encoder, MULTILINGUAL: other}


@pytest.fixture
def loaded(folders, monkeypatch):
    """Let tiny encoders stand for the two real ones, and list those that are loaded."""
    names, load = [], encoder_module.load_pretrained

    def load_tiny(name, pooling):
        names.append(name)
        return load(folders[name], pooling)

    monkeypatch.setattr(encoder_module, "load_pretrained", load_tiny)
    return names


@pytest.fixture
def clf(classifier, loaded):
    classifier.set_params(encoder=type(classifier)().encoder, max_epochs=1)
    return classifier.set_params(classes=LABELS, warm_start=True)


@pytest.mark.filterwarnings(f"error:.*{NOT_ENGLISH}")
@pytest.mark.parametrize(
    ("n_german", "expected"),
    [(0, ENGLISH), (3, ENGLISH), (20, MULTILINGUAL), (60, MULTILINGUAL)],
)
def test_a_fair_share_of_the_texts_chooses(clf, loaded, n_german, expected):
    clf.fit(GERMAN[:n_german] + X[n_german:], y)
    assert pickle.loads(pickle.dumps(clf)).encoder_ == expected
    assert (MULTILINGUAL in loaded) == (expected == MULTILINGUAL)
    assert clf.encoder == "auto"


def test_phrases_choose_too(clf):
    clf.set_params(label_descriptions=dict(zip(LABELS, GERMAN, strict=False)))
    assert clf.fit(X, y).encoder_ == MULTILINGUAL


def test_rows_without_weight_do_not_choose(clf):
    with warnings.catch_warnings(action="ignore"):
        assert clf.fit(X + GERMAN, y + y, np.repeat([1, 0], 60)).encoder_ == ENGLISH


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_first_rows_after_english_names_still_choose(clf, multilabel):
    target = pd.get_dummies(y) if multilabel else y
    expected = clone(clf).fit(GERMAN, target)
    assert clf.fit([], target[:0]).encoder_ == ENGLISH
    assert clf.fit(GERMAN, target).encoder_ == MULTILINGUAL
    np.testing.assert_allclose(clf.predict_proba(X), expected.predict_proba(X))


def test_later_rows_keep_the_choice_and_load_nothing(clf, loaded):
    clf.set_params(n_trainable_layers=0).fit(X, y)
    with pytest.warns(UserWarning, match=NOT_ENGLISH) as caught:
        clf.fit(GERMAN, y)
    assert sum(NOT_ENGLISH in str(one.message) for one in caught) == 1
    assert [clf.encoder_] == loaded == [ENGLISH]


def test_an_english_model_warns_once_of_other_languages(clf):
    clf.fit(X, y)
    with pytest.warns(UserWarning, match=f"{NOT_ENGLISH}.*{MULTILINGUAL}") as caught:  # noqa: PT031
        for texts in X, GERMAN, GERMAN[:30]:
            clf.predict(texts)
    assert sum(NOT_ENGLISH in str(one.message) for one in caught) == 1


def test_a_named_encoder_is_taken_as_it_is(clf):
    with pytest.warns(UserWarning, match=NOT_ENGLISH):
        assert clf.set_params(encoder=ENGLISH).fit(GERMAN, y).encoder_ == ENGLISH


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize(
    ("name", "expected"),
    [("hypemo", "encoder"), ("hypemo_precomputed_hypemo", "precomputed")],
)
def test_an_earlier_file_names_its_encoder(version, name, expected, tmp_path):
    saved = Path(__file__).parents[1] / "saving" / "saved" / f"v{version}"
    content = gzip.decompress((saved / f"{name}.hypclf.gz").read_bytes())
    (tmp_path / "model").write_bytes(content)
    assert hypclf.load(tmp_path / "model").encoder_ == expected


def test_an_earlier_cascades_copy_is_not_taken_for_english(tmp_path):
    saved = Path(__file__).parents[1] / "saving/saved/v3/corrected_cascade.hypclf.gz"
    (tmp_path / "model").write_bytes(gzip.decompress(saved.read_bytes()))
    assert not hasattr(hypclf.load(tmp_path / "model").shallow_, "encoder_")


@pytest.fixture(scope="module")
def english():
    return Encoder.from_pretrained(ENGLISH, pooling="auto", max_length="auto").tokenizer


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "column", "expected"),
    [
        ("banking77/train.csv", "text", False),
        ("clinc150/train_5.csv", "text", False),
        ("empathetic_dialogues/train.csv", "text", False),
        ("naics/phrases.csv", "text", False),
        ("naics/titles.csv", "title", False),
        ("occupations/titles.csv.xz", "text", False),
        ("occupations/taxonomy.csv.xz", "name", False),
        ("skills/labels.csv.xz", "name", False),
        ("tib/records.csv.xz", "title", False),
        ("massive/requests.csv.xz", "en", False),
        ("massive/requests.csv.xz", "de", True),
        ("massive/requests.csv.xz", "fr", True),
    ],
)
def test_real_texts_are_told_apart(english, data_dir, file, column, expected):
    texts = pd.read_csv(data_dir / file, keep_default_na=False)[column]
    for n_texts in 20, 100, len(texts):
        some = texts.sample(n_texts, random_state=0).tolist()
        assert has_other_languages(some, english) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("texts", "expected"),
    [  # These are model-written.
        (["我的包裹还没有到", "请帮我取消订单", "怎么修改密码"], True),
        (["где моя посылка", "отмените мой заказ", "как сменить пароль"], True),
        (["मेरा पार्सल कहाँ है", "मेरा ऑर्डर रद्द करें", "पासवर्ड कैसे बदलें"], True),
        (["Bäckermeister", "Krankenpfleger", "Dachdeckerin", "Steuerberater"], True),
        ([(f"SKU-{n}X QZXT", f"{n}.50", "ERR_CONN_RFSD") for n in range(50)], False),
        ([f"{n * 7919**5:x} https://xqzv.example/wrtplk" for n in range(50)], False),
        (["", "?!", "😀😀😀😀", "👍👍👍👍", "🎉🎉🎉🎉"], False),
    ],
)
def test_other_scripts_count_and_codes_do_not(english, texts, expected):
    assert has_other_languages(texts, english) == expected
