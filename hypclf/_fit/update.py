"""Refit a model whose training cannot be repeated: its head, plus a correction."""

import copy
from dataclasses import replace

import numpy as np
import torch

from hypclf._label_model.linear import Linear
from hypclf._label_model.model import LabelModel
from hypclf._model.baseline import Baseline
from hypclf._model.decision import DecisionRule
from hypclf._model.model import Model
from hypclf._model.rows import Rows
from hypclf._nn.format3 import StoredCorrections
from hypclf._nn.heads import Head
from hypclf._nn.network import Network
from hypclf._training.validation import calibrated

from .calibrate import with_thresholds_for_new_aim
from .context import FitContext
from .correct import Corrector
from .holdout import encoded_validation
from .method import LabelSummary
from .row_statistics import statistics_of_all, with_statistics
from .scaler import Scaler, as_features, logit_scale
from .terms import Terms, label_directions


def correct_earlier_head(
    context: FitContext, rule: DecisionRule, rows: Rows, baseline: Baseline
) -> Model:
    """Return the earlier model, corrected for the present labels and examples."""
    earlier = context.earlier
    assert earlier is not None
    head = copy.deepcopy(earlier.network.head)
    history = [*earlier.history]
    if history:
        history[-1] = history[-1] | {"corrected_in_update": context.n_updates}
    model = fit_correction_in_place(
        context,
        Model(
            context.columns,
            Network(context.encoder, head).eval(),
            rule,
            earlier.relations,
            context.phrases,
            context.ancestors.phrases,
            rows=rows,
            baseline=baseline,
            history=history,
            best_epoch=earlier.best_epoch,
        ),
    )
    if head.exceptions is not None:
        head.set_stored_corrections(_stored_corrections(context, head, rows))
    summary = LabelSummary(label_directions(head), rows.targets, rows.weights)
    model = replace(model, relations=context.method.relate(context, summary))
    model = with_thresholds_for_new_aim(context, model)
    if (validation := encoded_validation(context)).weights.any():
        return calibrated(model, validation.normalised(), context.runtime)
    return model


def fit_correction_in_place(context: FitContext, model: Model) -> Model:
    """Fit the correction of the model's baseline, and give it to its head in place."""
    assert model.baseline is not None
    head, temperature = model.network.head, model.rule.temperature
    baseline = with_statistics(head, model.baseline, model.rows)
    terms = _starting_terms(context, model, baseline)
    terms.write_to(head, temperature)
    correction = Corrector(context, head, temperature, baseline, model.rows).fit()
    replace(terms, linear=terms.linear + correction[terms.labels]).write_to(
        head, temperature
    )
    return model


def _starting_terms(context: FitContext, model: Model, baseline: Baseline) -> Terms:
    """Carry the trained labels over, and place the others by the label model."""
    head, temperature = model.network.head, model.rule.temperature
    lineage = baseline.trained_lineage
    terms, wholes = Terms.read(head, baseline.correction, temperature).carried(lineage)
    if baseline.has_trained_source.all() and np.diff(lineage.indptr).max() <= 1:
        return terms

    statistics = statistics_of_all(head, baseline, model.rows).of_labels
    has_rows = statistics.counts > 0
    origin = np.zeros(context.width, np.float32)
    if head.scaling == "none" and has_rows.any():  # It never centred its features.
        origin = statistics.means[has_rows].mean(axis=0)
    centred = replace(statistics, means=(statistics.means - origin) * has_rows[:, None])
    label_model = LabelModel.fit(centred, context.prior())

    # A new label's few rows do not show it to be rarer than every trained one.
    counts, is_trained = statistics.counts, has_rows & baseline.has_trained_source
    rarest = np.median(counts[has_rows]) if has_rows.any() else 1
    counts = counts.clip(min=counts[is_trained].min(initial=rarest))
    log_priors = np.log(counts * context.class_weights.clip(min=1e-6), dtype=np.float32)
    scale = np.float32(logit_scale(head, temperature))
    discriminant = label_model.discriminant
    likelihood = Linear(
        scale * discriminant.weights, scale * discriminant.biases + log_priors
    )

    rng = np.random.default_rng(context.seed)
    terms = replace(terms, linear=terms.linear.around(-origin))
    terms = terms.shared_out(wholes, lineage, likelihood, label_model, rng)
    terms = terms.with_new_labels(likelihood, label_model)
    return replace(terms, linear=terms.linear.around(origin))


@torch.no_grad()
def _stored_corrections(
    context: FitContext, head: Head, rows: Rows
) -> StoredCorrections | None:
    """Carry format 3's corrections over, but for cells that a row has judged since."""
    assert context.earlier is not None
    assert head.exceptions is not None
    old, lineage = head.exceptions, context.earlier.lineage @ context.call.lineage
    places, labels = lineage[old.labels.cpu().numpy()].nonzero()
    # That a text lacks one part of a merged label says nothing of the whole.
    stays = (old.levels.cpu().numpy()[places] > 0) | (lineage.sum(axis=0)[labels] == 1)

    is_new = (rows.updates == context.n_updates) & rows.has_weight & rows.has_vector
    new = rows[np.flatnonzero(is_new & rows.targets.is_labelled)]
    for start in range(0, len(new), len(old.keys)):
        part = new[start : start + len(old.keys)]
        vectors = Scaler.of(head).transform(part.matrix()).to_array()
        is_met = old.effects(as_features(head, vectors)).cpu().numpy()[:, places] == 1
        if context.labels.multilabel:
            is_met &= ~np.isnan(part.targets.loss_input()[:, labels])
        stays &= ~is_met.any(axis=0)
    return old.taken(places[stays], labels[stays]) if stays.any() else None
