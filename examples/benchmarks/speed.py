"""Time hypclf beside transformers, each whole call in a process of its own.

    python examples/benchmarks/speed.py fit --data-dir DIR --rows 2400
    python examples/benchmarks/speed.py predict --data-dir DIR
    python examples/benchmarks/speed.py --device cuda

The last needs no network and no data: with no DIR the texts are made up, and encoders
of roberta-base's and MiniLM's shapes are built from their configurations.
Loading the encoder and tokenising are timed; importing the libraries is not.
"""

import argparse
import importlib
import json
import multiprocessing
import re
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import joblib
import numpy as np
import offline
import torch
import transformers
from controls import PaddedClassifier
from tasks import goemotions, tib
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    pipeline,
)

from hypclf import HypEmoClassifier
from hypclf._nn.devices import resolve_precision
from hypclf._training import step

BATCH_SIZE, MAX_LENGTH = 32, 256


def classifier(args, cls=HypEmoClassifier, **settings):
    """Return the classifier that users get, but for its number of epochs."""
    return cls(
        "goemotions" if args.data_dir and not args.abstracts else None,
        encoder=args.encoder,
        max_epochs=1,
        batch_size=BATCH_SIZE,
        max_length=MAX_LENGTH,
        device=args.device,
        verbose=0,
        random_state=0,
    ).set_params(**settings)


def fit_hypclf(args, X, y, **settings):
    classifier(args, **settings).fit(X, y)


def fit_as_one_graph(args, X, y):
    step.REPLAYS_WHOLE_STEP = True
    fit_hypclf(args, X, y)


def make_trainer(args, X, y, folder, **settings):
    """Return a Trainer, and what turns texts and labels into rows for it."""
    names = np.unique(y)
    tokenizer = AutoTokenizer.from_pretrained(args.encoder)

    def rows(X, y):
        tokens = tokenizer(list(X), truncation=True, max_length=MAX_LENGTH)["input_ids"]
        pairs = zip(tokens, np.searchsorted(names, y), strict=True)
        return [{"input_ids": ids, "label": code} for ids, code in pairs]

    arguments = TrainingArguments(
        folder,
        per_device_train_batch_size=BATCH_SIZE,
        use_cpu=args.device == "cpu",
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        **{"num_train_epochs": 1} | settings,
    )
    transformers.set_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(
        args.encoder, num_labels=len(names)
    )
    trainer = Trainer(
        model, arguments, train_dataset=rows(X, y), processing_class=tokenizer
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer, rows


def fit_trainer(args, X, y, **settings):
    with tempfile.TemporaryDirectory() as folder:
        make_trainer(args, X, y, folder, **settings)[0].train()


def fastest_settings(device):
    """Return the arguments with which Trainer is fastest on the device."""
    dtype = resolve_precision("auto", torch.device(device))
    return {
        "bf16": dtype == torch.bfloat16,
        "fp16": dtype == torch.float16,
        "train_sampling_strategy": "group_by_length",
        "optim": "adamw_torch_fused",
    }


def prepare(args):
    """Silence the libraries, and import the parts that they load lazily."""
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    importlib.import_module("geoopt")
    transformers.MODEL_MAPPING[
        type(transformers.AutoConfig.from_pretrained(args.encoder))
    ]


def describe(args):
    """Return what every record says of its run."""
    on_cpu = args.device == "cpu"
    return {
        "encoder": getattr(args, "encoder_name", args.encoder),
        "hardware": torch.cpu.get_capabilities()["cpu_name"]
        if on_cpu
        else torch.cuda.get_device_name(),
        "threads": torch.get_num_threads(),
        "precision": str(resolve_precision("auto", torch.device(args.device))),
    }


def predict_hypclf(args, X, y, path, precision):
    joblib.load(path).set_params(inference_precision=precision).predict_proba(X)


def predict_pipeline(args, X, y):
    classify = pipeline("text-classification", args.encoder, device=args.device)
    classify(X, batch_size=BATCH_SIZE, top_k=None, truncation=True)


def measure(job, args, X, y):
    """Return the seconds that the job takes, and its peak memory in GB."""
    prepare(args)
    on_gpu = torch.zeros(1, device=args.device).is_cuda
    start = time.perf_counter()
    job(args, X, y)
    if on_gpu:
        torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return seconds, (torch.cuda.max_memory_reserved() if on_gpu else peak) / 1e9


def compare(jobs, args, X, y):
    """Run the jobs in turn, print each one's record, and return the first's median."""
    jobs = {name: job for name, job in jobs.items() if re.search(args.only, name)}
    runs = {name: [] for name in jobs}
    for _, name in product(range(args.repeats), jobs):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            runs[name].append(process.submit(measure, jobs[name], args, X, y).result())
    for name, results in runs.items():
        seconds, memory = np.round(results, 2).T.tolist()
        record = {"experiment": f"speed/{args.work}/{name}", **describe(args)}
        record |= {"rows": len(X), "seconds": seconds, "peak_gb": max(memory)}
        print(json.dumps(record), flush=True)
    return np.median([seconds for seconds, _ in next(iter(runs.values()))])


def peak_flops(device, dtype):
    a = torch.randn(2 * [2048 if device == "cpu" else 8192], dtype=dtype, device=device)
    timings = []
    for _ in range(10):
        start = time.perf_counter()
        (a @ a)[0, 0].item()
        timings.append(time.perf_counter() - start)
    return 2 * len(a) ** 3 / min(timings)


def useful_flops(encoder, X):
    """Count 6 operations for each real token and each weight of the layers."""
    config = transformers.AutoConfig.from_pretrained(encoder)
    width = config.hidden_size
    weights = (
        config.num_hidden_layers * width * (4 * width + 2 * config.intermediate_size)
    )
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    tokens = tokenizer(X, truncation=True, max_length=MAX_LENGTH)["input_ids"]
    return 6 * weights * sum(map(len, tokens))


def rows_of(args):
    if args.data_dir is None:
        return offline.made_up_rows()
    if not args.abstracts:
        return goemotions(args.data_dir).train
    X, Y = tib(args.data_dir).train
    return X, Y.idxmax(axis=1).str[:2]  # One broad subject for each.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="?", choices=["fit", "predict"], default="fit")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--abstracts", action="store_true", help="not GoEmotions")
    parser.add_argument("--encoder", help=f"a name, or one of {list(offline.SHAPES)}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rows", type=int, help="by default all")
    parser.add_argument("--only", default="", help="a regular expression for the jobs")
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    X, y = (list(column[: args.rows]) for column in rows_of(args))
    usual = ["FacebookAI/roberta-base"] if args.data_dir else offline.SHAPES
    for name in [args.encoder] if args.encoder else usual:
        with tempfile.TemporaryDirectory() as folder:
            args.encoder = args.encoder_name = name
            if name in offline.SHAPES:
                args.encoder = offline.save_encoder(name, X, folder)
            run(args, X, y)


def run(args, X, y):
    fastest = resolve_precision("auto", torch.device(args.device))
    precisions = dict.fromkeys([str(fastest).removeprefix("torch."), "float32"])

    if args.work == "fit":
        jobs = {f"hypclf/{p}": partial(fit_hypclf, precision=p) for p in precisions}
        if args.device != "cpu":
            jobs["hypclf/one_graph"] = fit_as_one_graph
        jobs["hypclf/padded"] = partial(fit_hypclf, cls=PaddedClassifier)
        jobs["trainer/tuned"] = partial(fit_trainer, **fastest_settings(args.device))
        jobs["trainer/defaults"] = fit_trainer
        useful = useful_flops(args.encoder, X) / compare(jobs, args, X, y)
        peak = peak_flops(args.device, fastest)
        print(f"{useful / peak:.0%} of a product's {peak / 1e9:.0f} GFLOP/s is useful")
        return

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.joblib")
        joblib.dump(classifier(args, n_trainable_layers=0).fit(X[:64], y[:64]), path)
        jobs = {
            f"hypclf/{p}": partial(predict_hypclf, path=path, precision=p)
            for p in reversed(precisions)
        }
        compare(jobs | {"pipeline/float32": predict_pipeline}, args, X, y)


if __name__ == "__main__":
    main()
