"""Every column of a table is read."""

import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
import tokenizers
import torch
from encoder_inputs import load
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import FILLERS, LABELS, VOCABULARY, make_texts
from tokenizers import models, normalizers, pre_tokenizers, processors, trainers

import hypclf
from hypclf._nn.tokens import Tokenizer
from hypclf._saving.encoder_fields import (
    build_encoder,
    encoder_fields,
    fingerprint,
)

SIDES = ["right", "left"]
CELLS = st.lists(st.sampled_from([*LABELS, "so!", "xyz"]), max_size=12).map(" ".join)
ROWS = st.lists(st.lists(CELLS, min_size=2, max_size=4).map(tuple), max_size=4)


@pytest.fixture(scope="module", params=["bert", "roberta", "gpt", "llama"])
def definition(request):
    """Tokenizers that differ in how they treat spaces, and in their special tokens."""
    backend = tokenizers.Tokenizer(models.BPE(unk_token="[UNK]"))
    ends = ("[SEP]", 1), ("[CLS]", 0)
    if request.param == "bert":
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        backend.post_processor = processors.BertProcessing(*ends)
    elif request.param == "llama":
        marks = [normalizers.Prepend("_"), normalizers.Replace(" ", "_")]
        backend.normalizer = normalizers.Sequence(marks)
        backend.post_processor = processors.TemplateProcessing(
            "[CLS] $A", "[CLS] $A [CLS]:1 $B:1", ends
        )
    else:
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        if request.param == "roberta":
            backend.post_processor = processors.RobertaProcessing(*ends)
    special = ["[CLS]", "[SEP]", "[UNK]"]
    trainer = trainers.BpeTrainer(vocab_size=90, special_tokens=special)
    backend.train_from_iterator(make_texts()[0], trainer)
    return backend.to_str()


@pytest.fixture(scope="module")
def words(tiny_encoder):
    """A tokenizer that has a token for each word."""
    return load(tiny_encoder).tokenizer.definition


def assert_as_the_library_pairs(tokenizer, rows):
    library = tokenizers.Tokenizer.from_str(tokenizer.to_json())
    table = tokenizer(rows)
    for number, (first, *others) in enumerate(rows):
        second = " ".join(filter(None, others))
        expected = library.encode(tokenizer.prompt + first, second)
        found = table[number : number + 1].pack()
        assert found.ids.tolist() == (expected.ids or [0])
        assert found.types.tolist() == (expected.type_ids or [0])
        assert table.truncated[number] == bool(expected.overflowing)


@given(rows=ROWS, side=st.sampled_from(SIDES), length=st.integers(6, 24))
def test_an_earlier_model_cuts_rows_as_the_library_does(definition, rows, side, length):
    tokenizer = Tokenizer(definition, length, "i feel ", side, fair_columns=False)
    assert_as_the_library_pairs(tokenizer, rows)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("length", [8, 9])
def test_two_columns_of_any_lengths_are_cut_as_the_library_does(words, side, length):
    cells = [" ".join(np.resize(FILLERS, count)) for count in [*range(12), 25, 40]]
    rows = list(product(cells, repeat=2))
    assert_as_the_library_pairs(Tokenizer(words, length, truncation_side=side), rows)


@given(rows=ROWS)
def test_a_row_that_fits_is_a_plain_pair(definition, rows):
    assert_as_the_library_pairs(Tokenizer(definition, 400, "i feel "), rows)


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize(
    ("side", "prompt", "first", "second"),
    [
        ("right", "", "i am so", "a bit so so glad"),
        ("left", "", "so so now", "so so so today glad"),
        ("right", "really very ", "really very i am", "a bit so glad"),
        ("left", "really very ", "really very so now", "so so today glad"),
    ],
)
def test_columns_share_the_length(
    words, monkeypatch, n_threads, side, prompt, first, second
):
    monkeypatch.setattr(torch, "get_num_threads", lambda: n_threads)
    row = (f"i am {'so ' * 500}now", f"a bit {'so ' * 900}today", "", "glad")
    table = Tokenizer(words, 11, prompt, side)(["sad", row, ("so", "", "", "sad")])
    found = table[1:2].pack()
    expected = f"[CLS] {first} [SEP] {second} [SEP]"
    assert " ".join(VOCABULARY[token] for token in found.ids) == expected
    assert found.types.sum() == len(second.split()) + 1
    assert table.truncated.tolist() == [False, True, False]


@given(lengths=st.lists(st.integers(0, 30), min_size=2, max_size=len(FILLERS)))
def test_no_column_is_cut_while_another_has_more(words, lengths):
    row = tuple(f"{word} " * n for word, n in zip(FILLERS, lengths, strict=False))
    ids = Tokenizer(words, 23)([row]).ids.tolist()
    kept = [ids.count(VOCABULARY.index(word)) for word in FILLERS[: len(lengths)]]
    assert sum(kept) == min(sum(lengths), 20)
    for length, share in zip(lengths, kept, strict=True):
        assert share == length or share >= max(kept) - 1


@pytest.mark.filterwarnings("ignore:.*were truncated")
def test_a_column_after_a_long_one_gives_the_class(tiny_encoder):
    tiers = ["glad", "sad"] * 20
    table = pd.DataFrame({"subject": "today", "body": "so very " * 200, "tier": tiers})
    clf = hypclf.HypEmoClassifier(None, encoder=tiny_encoder, n_trainable_layers=0)
    clf.set_params(max_length=32, embedder__max_iter=1, random_state=0)
    assert clf.fit(table, tiers).predict(table).tolist() == tiers


def test_an_earlier_model_keeps_its_rule_and_its_own_cache(tiny_encoder):
    new = load(tiny_encoder)
    fields = encoder_fields(new)
    earlier = build_encoder({**fields, "fair_columns": False})
    saved_again = build_encoder(encoder_fields(earlier))
    row, last = ("so", "so " * 300, "glad"), VOCABULARY.index("glad")
    assert last in build_encoder(fields).tokenizer([row]).ids
    assert last not in saved_again.tokenizer([row]).ids
    assert fingerprint(new) != fingerprint(earlier) == fingerprint(saved_again)


PEAK_MEMORY = """
import re, sys, tokenizers
from hypclf.serving import RowTokenizer
backend = tokenizers.Tokenizer.from_str(sys.stdin.read())
backend.no_padding()
backend.enable_truncation(256)
for fair_columns in False, True:
    RowTokenizer(backend, "", 8192, fair_columns)([("a " * 4000,) * 3] * 150)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_long_columns_take_little_memory(words):
    command = [sys.executable, "-c", PEAK_MEMORY]
    kilobytes = int(subprocess.check_output(command, input=words, text=True))
    assert kilobytes < 300_000
