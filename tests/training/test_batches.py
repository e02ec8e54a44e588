import numpy as np
import pytest

from hypclf._nn.encoder import Encoder
from hypclf._targets.targets import ClassTargets
from hypclf._training.batches import ShuffledBatches, TrainingSet

N_ROWS, BATCH_SIZE, N_BATCHES = 403, 8, 51


@pytest.fixture(scope="module")
def examples(tiny_encoder):
    """Texts of 1 to 50 words, each with its row's number as its class."""
    encoder = Encoder.from_pretrained(tiny_encoder, pooling="mean", max_length=64)
    tokens = encoder.tokenizer(["so " * (1 + row % 50) for row in range(N_ROWS)])
    targets = ClassTargets(np.arange(N_ROWS), N_ROWS)
    return TrainingSet(tokens, targets, np.ones(N_ROWS, np.float32))


def epoch(examples, step, by_length):
    return list(ShuffledBatches(examples, BATCH_SIZE, 0, step, by_length))


def rows_of(batches):
    return [batch.targets.tolist() for batch in batches]


@pytest.mark.parametrize("by_length", [False, True])
def test_an_epoch_has_each_row_once_and_resumes_at_any_step(examples, by_length):
    first, second, rest = (
        rows_of(epoch(examples, step, by_length)) for step in (0, N_BATCHES, 20)
    )
    assert sorted(np.concatenate(first)) == list(range(N_ROWS))
    assert rest == first[20:]
    assert second != first


def test_batches_by_length_need_little_padding_and_come_in_no_order(examples):
    def padding(batches):
        lengths = [batch.examples.inputs.lengths for batch in batches]
        return sum((own.max() - own).sum() for own in lengths)

    grouped = epoch(examples, 0, by_length=True)
    assert padding(grouped) < padding(epoch(examples, 0, by_length=False)) / 10
    longest = [batch.examples.inputs.lengths.max() for batch in grouped[:32]]
    assert abs(np.corrcoef(longest, range(32))[0, 1]) < 0.5
