import numpy as np
import pytest
from sklearn.preprocessing import normalize

from hypclf import HypEmoClassifier


@pytest.mark.parametrize(
    ("n_copies", "n_trainable_layers", "is_whitened"),
    [(1, None, False), (1, 0, True), (4, None, True)],
    ids=["fine-tuned on few rows", "frozen", "fine-tuned on many rows"],
)
def test_a_start_is_not_whitened_for_the_rows_that_it_will_be_fine_tuned_on(
    tiny_encoder, texts, labels, n_copies, n_trainable_layers, is_whitened
):
    classes, codes = np.unique(labels, return_inverse=True)
    clf = HypEmoClassifier(
        None,
        encoder=tiny_encoder,
        n_trainable_layers=n_trainable_layers,
        max_epochs=1,
        learning_rate=1e-12,
        head_learning_rate=None,
        precision="float32",
        random_state=0,
    ).fit(texts * n_copies, np.tile(codes, n_copies))

    vectors = clf.transform(texts)
    means = np.array([vectors[codes == code].mean(0) for code in range(len(classes))])
    means = normalize(means - means.mean(axis=0))
    weights = normalize(clf.module_.head.linear.weight.detach().numpy())
    cosine = np.sum(means * weights, axis=1).mean()
    assert (cosine < 0.98) == is_whitened, cosine
