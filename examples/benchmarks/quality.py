"""Train and score the defaults on every data set, beside the baselines.

    python examples/benchmarks/quality.py --data-dir DATA
    python examples/benchmarks/quality.py --data-dir DATA --only clinc150/10 --seeds 3

Each result is appended to the records in --work-dir, and is not run again. So the
same command goes on from where it was stopped.
"""

import re
from itertools import product

from bench import make_parser, parse
from experiments import EXPERIMENTS, fitted
from scores import evaluate


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", default="", help="a regular expression for names")
    parser.add_argument("--seeds", type=int, default=1)
    bench, args = parse(parser)
    names = [name for name in EXPERIMENTS if re.search(args.only, name)]
    if not names:
        parser.error(f"--only matches none of: {', '.join(EXPERIMENTS)}")

    for seed, name in product(range(args.seeds), names):
        if not bench.has_record(name, seed):
            task = bench.task(name.partition("/")[0])
            clf, seconds = fitted(name, task, bench, seed)
            scores = evaluate(clf, task, getattr(task, bench.split))
            bench.record(name, seed, scores | {"processor_seconds": round(seconds)})


if __name__ == "__main__":
    main()
