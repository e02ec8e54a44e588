"""Bring the fitted fields of format 2 up to format 3.

New settings get the values that describe what format 2 did. Some of its answers
depended on an estimator's parameters, whose saved values become fitted fields.
"""

from typing import Any

from hypclf._targets.names import read_label_names

from .format import Fields


def upgrade(estimator: Any, fields: Fields) -> Fields:
    """Complete the fields, given the estimator with its parameters already set."""
    if "head" in fields:
        return _classifier_fields(estimator, fields)
    if "reject_threshold" in fields:
        return Fields(
            fields,
            abstain_label=estimator.abstain_label,
            unknown_label=estimator.unknown_label,
            fit_stamp=None,
        )
    return fields


def _classifier_fields(classifier: Any, fields: Fields) -> Fields:
    if fields["encoder"] is not None:
        fields["encoder"].update(fair_columns=False, steps=[], truncate_dim=None)
    fields["at_least_one"] = False
    fields["statistics"] = fields["labels"]["partial"] = None
    if classifier._classes_are_given:
        names = classifier.label_names
        name_of_code = {} if names is None else read_label_names(names)
        fields["labels"]["partial"] = Fields(
            name_of_code=name_of_code, takes_nodes=True
        )
    if fields["head"]["kind"] == "grouped":
        fields["head"]["settings"]["trains_groups"] = classifier.group_loss_weight > 0
    return fields
