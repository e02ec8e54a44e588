"""Compare the rows that rows_to_label chooses with random ones.

    python examples/benchmarks/choosing.py --data-dir DATA

A frozen model starts from the labels' names, and is updated with each round's rows.
"""

from itertools import product

import numpy as np
from bench import make_parser, parse
from experiments import ED, default_classifier

from hypclf.inspection import rows_to_label

# A round has a row for each class, up to this many.
N_ROUNDS, MAX_ROWS_A_ROUND = 4, 250


def with_chosen_rows(clf, train, n_rows, seed):
    pool = np.arange(len(train.y))
    for _ in range(N_ROUNDS):
        chosen = rows_to_label(clf, train.X[pool], n_rows, random_state=seed)["row"]
        clf.fit(*train.take(pool[chosen]))
        pool = np.delete(pool, chosen)
    return clf


def with_random_rows(clf, train, n_rows, seed):
    order = np.random.default_rng(seed).permutation(len(train.y))
    for rows in np.split(order[: N_ROUNDS * n_rows], N_ROUNDS):
        clf.fit(*train.take(rows))
    return clf


def compare(bench, data, seed):
    task = bench.task(data)
    n_rows = min(len(task.hierarchy.leaves), MAX_ROWS_A_ROUND)
    found = {"rows": N_ROUNDS * n_rows}
    for way, teach, size in [
        ("chosen", with_chosen_rows, n_rows),
        ("random", with_random_rows, n_rows),
        ("three_times_random", with_random_rows, 3 * n_rows),
    ]:
        clf = default_classifier(task, bench, seed).set_params(
            hierarchy=task.hierarchy,
            classes="leaves",
            n_trainable_layers=0,
            warm_start=True,
        )
        teach(clf.fit([], []), task.train, size, seed)
        found[way] = clf.score(*getattr(task, bench.split))
    bench.record(f"choosing/{data}", seed, found)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    bench, args = parse(parser)
    for seed, data in product(
        range(args.seeds), ["clinc150", "banking77", "naics", ED]
    ):
        compare(bench, data, seed)


if __name__ == "__main__":
    main()
