"""Time one epoch beside a tuned Trainer, each whole call in a process of its own.

    python examples/benchmarks/speed.py --data-dir DATA --rows 2400 --repeats 3
    python examples/benchmarks/speed.py --device cuda

The second needs no network and no data: the texts are made up, and encoders of
MiniLM's and roberta-base's shapes are built from their configurations.
Loading the encoder and tokenising are timed; importing the libraries is not.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import offline
import torch
from bench import MINILM, make_parser, parse
from tasks import Split
from trainer import BATCH_SIZE, MAX_LENGTH, fastest_precision, fit_trainer, prepare

from hypclf import HypEmoClassifier
from hypclf._training import step


def hypclf(bench, encoder, rows, precision):
    HypEmoClassifier(
        encoder=encoder,
        max_epochs=1,
        early_stopping=False,  # Like the Trainer, it trains on every row.
        batch_size=BATCH_SIZE,
        max_length=MAX_LENGTH,
        device=bench.device,
        precision=precision,
        verbose=0,
        random_state=0,
    ).fit(*rows)


def hypclf_as_one_graph(*arguments):
    step.REPLAYS_WHOLE_STEP = True  # No parameter does this, until a GPU has run it.
    hypclf(*arguments)


def trainer(bench, encoder, rows, precision):
    folder = bench.work_dir / "trainer"
    fit_trainer(encoder, rows, bench.device, precision, folder, num_train_epochs=1)


def measure(job, bench, encoder, rows, precision):
    """Return the seconds that the job takes, and its peak memory in GB."""
    prepare(encoder)
    on_gpu = torch.zeros(1, device=bench.device).is_cuda
    start = time.perf_counter()
    job(bench, encoder, rows, precision)
    if on_gpu:
        torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return seconds, (torch.cuda.max_memory_reserved() if on_gpu else peak) / 1e9


def training_rows(bench, texts):
    if texts == "made_up":
        return offline.rows_like_goemotions()
    if texts == "comments":
        return bench.task("goemotions").train
    X, Y = bench.task("tib").train
    return Split(X, Y.idxmax(axis=1).str[:2].to_numpy())  # One broad subject for each.


def main():
    parser = make_parser(__doc__)
    parser.add_argument(
        "--texts", choices=["comments", "abstracts"], default="comments"
    )
    parser.add_argument("--encoder", help=f"a name, or one of {list(offline.SHAPES)}")
    parser.add_argument("--precision", help="by default the fastest")
    parser.add_argument("--rows", type=int, help="by default all")
    parser.add_argument("--repeats", type=int, default=1)
    bench, args = parse(parser)

    texts, encoders = args.texts, [MINILM]
    if not (bench.data_dir or bench.tiny):
        texts, encoders = "made_up", ["minilm-config", "base-config"]
    encoders = [args.encoder] if args.encoder else encoders
    rows = Split(*(part[: args.rows] for part in training_rows(bench, texts)))
    precision = args.precision or fastest_precision(bench.device)
    jobs = [hypclf, trainer]
    if bench.device != "cpu":
        jobs.append(hypclf_as_one_graph)

    for name in encoders:
        runs, arguments = (
            {job: [] for job in jobs},
            (bench, bench.encoder(name), rows, precision),
        )
        for _, job in product(range(args.repeats), jobs):
            with ProcessPoolExecutor(
                1, multiprocessing.get_context("spawn")
            ) as process:
                runs[job].append(process.submit(measure, job, *arguments).result())
        figures = {"runs": args.repeats}
        for job, results in runs.items():
            seconds, memory = np.median(results, axis=0)
            figures |= {
                f"{job.__name__}_seconds": seconds,
                f"{job.__name__}_gb": memory,
            }
        case = f"{Path(name).name}/{texts}/{len(rows.y)}/{precision}"
        bench.record(f"speed/{case}", 0, figures)


if __name__ == "__main__":
    main()
