"""Checks that turn what users pass to ``fit`` and ``predict`` into clean data."""
