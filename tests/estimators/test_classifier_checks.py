"""scikit-learn's own checks, which need numeric X."""

import inspect
import re

import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import (
    check_classifier_multioutput,
    parametrize_with_checks,
)

from hypclf import GroupedBertClassifier, HypEmoClassifier, PoincareLabelEmbedder

COMMON = {"encoder": "precomputed", "max_epochs": 5, "device": "cpu"}
WEIGHTS_ARE_NOT_REPEATS = (
    "Minibatches of weighted rows differ from those of repeated rows, so the two "
    "models agree in expectation only."
)
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": WEIGHTS_ARE_NOT_REPEATS,
    "check_sample_weight_equivalence_on_sparse_data": WEIGHTS_ARE_NOT_REPEATS,
}
# scikit-learn 1.6 cannot require that they fail.
STRICT = {"xfail_strict": True}
if "xfail_strict" not in inspect.signature(parametrize_with_checks).parameters:
    STRICT = {}


@parametrize_with_checks(
    [
        HypEmoClassifier(embedder=PoincareLabelEmbedder(5, max_iter=2), **COMMON),
        GroupedBertClassifier(**COMMON),
    ],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
    **STRICT,
)
def test_passes_check(estimator, check):
    # It expects predict to round predict_proba, but thresholds are tuned by default.
    if getattr(check, "func", None) is check_classifier_multioutput:
        estimator = clone(estimator).set_params(threshold=0.5)
    check(estimator)


@pytest.mark.parametrize("cls", [HypEmoClassifier, GroupedBertClassifier])
def test_every_parameter_is_constrained_and_documented_with_its_default(cls):
    documented = dict(re.findall(r"^ *(\w+) : .*default=(.+)$", cls.__doc__, re.M))
    defaults = {k: p.default for k, p in inspect.signature(cls).parameters.items()}
    assert {name: eval(text) for name, text in documented.items()} == defaults
    assert cls._parameter_constraints.keys() == defaults.keys()
