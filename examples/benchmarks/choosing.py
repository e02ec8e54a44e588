"""Compare the rows that rows_to_label chooses with random ones.

    python examples/benchmarks/choosing.py --data-dir DIR --memory CACHE

A frozen model starts from the labels' names, and is updated with each round's rows.
"""

import argparse
from pathlib import Path

import numpy as np
from tasks import TASKS

from hypclf import HypEmoClassifier
from hypclf.inspection import rows_to_label

N_ROUNDS = 4
ROWS_A_ROUND = {
    "clinc150": 150,
    "banking77": 77,
    "naics": 250,
    "empathetic_dialogues": 32,
    "clinc150_zipf": 75,
}


def from_names(task, seed, memory):
    return HypEmoClassifier(
        task.hierarchy,
        classes="leaves",
        label_descriptions=task.descriptions,
        n_trainable_layers=0,
        warm_start=True,
        memory=memory,
        random_state=seed,
    ).fit([], [])


def with_chosen_rows(clf, train, n_rows, seed):
    pool = np.arange(len(train.y))
    for _ in range(N_ROUNDS):
        chosen = rows_to_label(clf, train.X[pool], n_rows, random_state=seed)["row"]
        clf.fit(train.X[pool[chosen]], train.y[pool[chosen]])
        pool = np.delete(pool, chosen)
    return clf


def with_random_rows(clf, train, n_rows, seed):
    order = np.random.default_rng(seed).permutation(len(train.y))
    for rows in np.split(order[: N_ROUNDS * n_rows], N_ROUNDS):
        clf.fit(train.X[rows], train.y[rows])
    return clf


def main(data_dir, memory, tasks, split, seeds):
    for name in tasks:
        task, n_rows = TASKS[name](data_dir), ROWS_A_ROUND[name]
        ways = {"chosen": (with_chosen_rows, n_rows)}
        multiples = (1, 2, 3) if name in ("clinc150", "banking77") else (1,)
        ways |= {f"random x{k}": (with_random_rows, k * n_rows) for k in multiples}
        for way, (teach, size) in ways.items():
            scores = []
            for seed in range(seeds):
                clf = teach(from_names(task, seed, memory), task.train, size, seed)
                scores.append(100 * clf.score(*getattr(task, split)))
            print(f"{name}, {way}: {np.mean(scores):.1f} ± {np.std(scores):.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--memory", type=Path, required=True)
    parser.add_argument("--tasks", nargs="+", default=list(ROWS_A_ROUND))
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--seeds", type=int, default=3)
    main(**vars(parser.parse_args()))
