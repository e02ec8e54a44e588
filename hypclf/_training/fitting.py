"""From checked arguments to a fitted model: start or update it, train it, finish it."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hypclf._model.decision import DecisionRule
from hypclf._model.model import Model
from hypclf._nn.devices import resolve_precision
from hypclf._nn.tokens import TokenTable
from hypclf._parameters import TextParameters

from .calibration import allow_for_memorising, can_calibrate, mean_lead
from .checkpoints import checkpoint_path
from .finish import finish_model
from .names import Names
from .plan import make_plan
from .start import BuildMethod, start_model
from .train import train_model
from .update import update_model
from .validation import calibrated


class Run(NamedTuple):
    """What belongs to one call of ``fit``."""

    rng: np.random.RandomState
    seed: int
    checkpoint_stem: Path | None
    X_y: tuple[Any, Any]  # as they were given, for scikit-learn's callbacks


def fit_model(
    params: TextParameters,
    names: Names,
    rule: DecisionRule,
    build_method: BuildMethod,
    run: Run,
) -> Model:
    """Return the fitted model."""
    data, device = names.data, names.runtime.device
    rows, valid = data.examples(names.encoder, names.runtime, params)
    if isinstance(rows.inputs, TokenTable) and data.may_fine_tune(params):
        # Vectors that training is about to change need no more precision than it has.
        dtype = resolve_precision(params.precision, device)
        names = replace(names, runtime=replace(names.runtime, dtype=dtype))

    before, arguments = None, (params, rows, names, rule, run.rng, build_method)
    if data.starts_afresh:
        model, loss, rows = start_model(*arguments)
    else:
        model, loss, rows, before = update_model(*arguments)
    if not len(rows):  # Names alone, and most updates, leave nothing to train on.
        return (
            model if valid is None else calibrated(model, valid, params, names.runtime)
        )

    is_warm = not data.starts_afresh
    plan = make_plan(params, model, rows, loss, device, run.seed, is_warm)
    first_lead = None if is_warm else mean_lead(model)
    stem = run.checkpoint_stem
    checkpoint = stem and checkpoint_path(stem, names.encoder, plan)
    model, last_epoch = train_model(model, loss, plan, rows, valid, run.X_y, checkpoint)
    model = finish_model(model, rows, last_epoch, before, names, run.rng)
    if first_lead is None or can_calibrate(valid):
        return model
    return allow_for_memorising(model, first_lead, plan, rows)
