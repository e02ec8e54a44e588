"""Measure how fast and how well PoincareLabelEmbedder reconstructs WordNet.

    python examples/benchmarks/embedder.py mammals --data-dir DIR
    python examples/benchmarks/embedder.py nouns --wordnet-dir /usr/share/wordnet

`mammals` reads DIR/wordnet/mammal_closure.csv, whose columns id1 and id2 hold
(descendant, ancestor) pairs, and needs gensim. `nouns` reads WordNet 3.0's data.noun,
which Debian has in wordnet-base. Times run from the edges to the points, and leave out
scoring. WordNet is the work of Princeton University.
"""

import argparse
import resource
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from hypclf import LabelHierarchy, PoincareLabelEmbedder
from hypclf.metrics import reconstruction_scores

HYPERNYM_POINTERS = {"@", "@i"}  # a kind of, an instance of


def report(name: str, seconds: float, hierarchy: LabelHierarchy, points: np.ndarray):
    mean_rank, precision = reconstruction_scores(hierarchy, points)
    print(f"{name}: {seconds:.1f} s, MAP {precision:.3f}, mean rank {mean_rank:.2f}")


def fit(edges: list[tuple[str, str]], n_components: int, seed: int):
    start = perf_counter()
    embedder = PoincareLabelEmbedder(n_components, random_state=seed).fit(edges)
    seconds = perf_counter() - start
    print(f"{len(embedder.nodes_):,} nodes in {n_components} dimensions", flush=True)
    return embedder, seconds


def mammals(args: argparse.Namespace) -> None:
    from gensim.models.poincare import PoincareModel

    table = pd.read_csv(args.data_dir / "wordnet" / "mammal_closure.csv")
    edges = list(zip(table["id2"], table["id1"], strict=True))
    embedder, seconds = fit(edges, 5, args.seed)
    report("hypclf", seconds, embedder.hierarchy_, embedder.embedding_)

    start = perf_counter()
    peer = PoincareModel([(down, up) for up, down in edges], size=5, seed=args.seed)
    peer.train(epochs=args.gensim_epochs)
    peer_seconds = perf_counter() - start
    points = np.array([peer.kv[node] for node in embedder.nodes_])
    name = f"gensim, {args.gensim_epochs} epochs"
    report(name, peer_seconds, embedder.hierarchy_, points)
    print(f"ratio of times: {peer_seconds / seconds:.1f}")


def read_nouns(path: Path) -> list[tuple[str, str]]:
    """Give the (hypernym, synset) pairs, with synsets named by their offsets."""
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


def nouns(args: argparse.Namespace) -> None:
    embedder, seconds = fit(read_nouns(args.wordnet_dir / "data.noun"), 10, args.seed)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(f"peak memory of the process: {peak / 1e9:.2f} GB", flush=True)
    report("hypclf", seconds, embedder.hierarchy_, embedder.embedding_)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    small = commands.add_parser("mammals", help="1,180 nodes, beside gensim")
    small.add_argument("--data-dir", type=Path, required=True)
    small.add_argument("--gensim-epochs", type=int, default=300)
    large = commands.add_parser("nouns", help="82,115 nodes")
    large.add_argument("--wordnet-dir", type=Path, required=True)
    for command, run in [(small, mammals), (large, nouns)]:
        command.add_argument("--seed", type=int, default=0)
        command.set_defaults(run=run)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
