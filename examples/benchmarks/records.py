"""Recorded figures, as the cells of a table. One that was not measured is empty."""

from collections import defaultdict

import numpy as np


class Records:
    """Each figure is the mean over an experiment's seeds.

    Attributes
    ----------
    used : set of str
        The experiments of which a figure has been asked for and found.
    n_found : int
        How many times that has happened.
    """

    def __init__(self, records: list[dict]):
        self.runs, self.used, self.n_found = defaultdict(list), set(), 0
        for record in records:
            self.runs[record["experiment"]].append(record)

    def by_seed(self, experiment: str, figure: str) -> dict[int, float]:
        runs = self.runs.get(experiment, [])
        return {run["seed"]: run[figure] for run in runs if figure in run}

    def values(self, experiment: str, figure: str) -> list[float]:
        values = list(self.by_seed(experiment, figure).values())
        if values:
            self.used.add(experiment)
            self.n_found += 1
        return values

    def number(self, experiment: str, figure: str, form: str = ",.0f") -> str:
        values = self.values(experiment, figure)
        return format(np.mean(values), form) if values else ""

    def percent(self, experiment: str, figure: str = "accuracy") -> str:
        values = self.values(experiment, figure)
        return f"{100 * np.mean(values):.1f}" if values else ""

    def ratio(self, above: tuple[str, str], below: tuple[str, str]) -> str:
        """Divide one (experiment, figure) by another."""
        above, below = self.values(*above), self.values(*below)
        return f"{np.mean(above) / np.mean(below):.2f}" if above and below else ""

    def n_seeds(self, experiment: str) -> str:
        return str(len(self.runs.get(experiment, [])))

    def difference(self, first: str, second: str, figure: str) -> str:
        """Return one experiment's lead over another in points, on the seeds of both."""
        ours, theirs = self.by_seed(first, figure), self.by_seed(second, figure)
        gaps = [ours[seed] - theirs[seed] for seed in ours if seed in theirs]
        if not gaps:
            return ""
        self.used |= {first, second}
        self.n_found += 1
        return f"{100 * np.mean(gaps):+z.1f}"
