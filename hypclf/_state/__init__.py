"""Estimators as plain data, which outlives the libraries that made it."""

from hypclf._state.plain import PlainState, PlainStateMixin, from_plain, to_plain

__all__ = ["PlainState", "PlainStateMixin", "from_plain", "to_plain"]
