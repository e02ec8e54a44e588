"""Measure how fast and how well PoincareLabelEmbedder reconstructs WordNet.

    python examples/benchmarks/embedder.py --data-dir DATA --nouns FILE

FILE is WordNet 3.0's data.noun, which Debian has in wordnet-base. Without it, only the
mammals are run. Times run from the edges to the points, and leave out scoring.
"""

import time
from pathlib import Path

import pandas as pd
from bench import make_parser, parse

from hypclf import PoincareLabelEmbedder
from hypclf.metrics import reconstruction_scores

HYPERNYM_POINTERS = {"@", "@i"}  # a kind of, an instance of


def read_mammals(bench):
    if bench.tiny:
        return bench.task("wordnet").hierarchy.edges
    table = pd.read_csv(bench.data_dir / "wordnet" / "mammal_closure.csv")
    return list(zip(table["id2"], table["id1"], strict=True))


def read_nouns(path):
    """Return the (hypernym, synset) pairs, with synsets named by their offsets."""
    edges = []
    for line in path.read_text(encoding="utf-8").splitlines():
        if not line.startswith(" "):  # The licence is indented.
            fields = line.partition("|")[0].split()
            edges += [
                (fields[place + 1], fields[0])
                for place, field in enumerate(fields)
                if field in HYPERNYM_POINTERS
            ]
    return edges


def measure(edges, n_components):
    start = time.perf_counter()
    embedder = PoincareLabelEmbedder(n_components, random_state=0).fit(edges)
    seconds = time.perf_counter() - start
    mean_rank, precision = reconstruction_scores(
        embedder.hierarchy_, embedder.embedding_
    )
    return {"seconds": seconds, "map": precision, "mean_rank": mean_rank}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--nouns", type=Path)
    bench, args = parse(parser)
    bench.record("embedder/mammals", 0, measure(read_mammals(bench), 5))
    if args.nouns:
        bench.record("embedder/nouns", 0, measure(read_nouns(args.nouns), 10))


if __name__ == "__main__":
    main()
