"""Time hypclf beside transformers, each whole call in a process of its own.

    python examples/benchmarks/speed.py fit --data-dir DIR --rows 1024
    python examples/benchmarks/speed.py predict --data-dir DIR --device cuda

Loading the encoder and tokenising are timed; importing the libraries is not.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import torch
import transformers
from tasks import goemotions
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    pipeline,
)

from hypclf import HypEmoClassifier
from hypclf._nn.devices import resolve_precision

BATCH_SIZE = 32


def classifier(args, **settings):
    """Return the model that the peers train: the first token under a random head."""
    return HypEmoClassifier(
        "goemotions",
        encoder=args.encoder,
        pooling="cls",
        head_init="random",
        max_epochs=1,
        batch_size=BATCH_SIZE,
        early_stopping=False,
        device=args.device,
        verbose=0,
    ).set_params(**settings)


def fit_hypclf(args, X, y, precision):
    classifier(args, precision=precision).fit(X, y)


def fit_trainer(args, X, y, **settings):
    names, codes = np.unique(y, return_inverse=True)
    tokenizer = AutoTokenizer.from_pretrained(args.encoder)
    model = AutoModelForSequenceClassification.from_pretrained(
        args.encoder, num_labels=len(names)
    )
    tokens = tokenizer(X, truncation=True)["input_ids"]
    rows = [{"input_ids": t, "label": c} for t, c in zip(tokens, codes, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            num_train_epochs=1,
            per_device_train_batch_size=BATCH_SIZE,
            use_cpu=args.device == "cpu",
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            **settings,
        )
        trainer = Trainer(
            model, arguments, train_dataset=rows, processing_class=tokenizer
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()


def predict_hypclf(args, X, y, path, precision):
    joblib.load(path).set_params(inference_precision=precision).predict_proba(X)


def predict_pipeline(args, X, y):
    classify = pipeline("text-classification", args.encoder, device=args.device)
    classify(X, batch_size=BATCH_SIZE, top_k=None, truncation=True)


def measure(job, args, X, y):
    """Return the seconds that the job takes, and its peak memory in GB."""
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    on_gpu = torch.zeros(1, device=args.device).is_cuda
    start = time.perf_counter()
    job(args, X, y)
    if on_gpu:
        torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return seconds, (torch.cuda.max_memory_reserved() if on_gpu else peak) / 1e9


def compare(jobs, args, X, y):
    """Print each job's speed, and return the seconds of the first."""
    first = None
    for name, job in jobs.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            seconds, memory = process.submit(measure, job, args, X, y).result()
        first = first or seconds
        print(
            f"{name:34} {seconds:7.1f} s {len(X) / seconds:8.1f} texts/s "
            f"{memory:5.2f} GB  {seconds / first:5.2f} times as long",
            flush=True,
        )
    return first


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
    n_tokens = sum(map(len, AutoTokenizer.from_pretrained(encoder)(X)["input_ids"]))
    return 6 * weights * n_tokens


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["fit", "predict"])
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--encoder", default="FacebookAI/roberta-base")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rows", type=int, help="of GoEmotions; by default all")
    args = parser.parse_args()
    X, y = (list(column[: args.rows]) for column in goemotions(args.data_dir).train)
    fastest = resolve_precision("auto", torch.device(args.device))
    precisions = dict.fromkeys([str(fastest).removeprefix("torch."), "float32"])

    if args.work == "fit":
        jobs = {f"hypclf, {p}": partial(fit_hypclf, precision=p) for p in precisions}
        jobs["Trainer, defaults"] = fit_trainer
        jobs[f"Trainer, best ({next(iter(precisions))})"] = partial(
            fit_trainer,
            bf16=fastest == torch.bfloat16,
            fp16=fastest == torch.float16,
            train_sampling_strategy="group_by_length",
            optim="adamw_torch_fused",
        )
        useful = useful_flops(args.encoder, X) / compare(jobs, args, X, y)
        peak = peak_flops(args.device, fastest)
        print(f"{useful / peak:.0%} of a product's {peak / 1e9:.0f} GFLOP/s is useful")
        return

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.joblib")
        joblib.dump(classifier(args, n_trainable_layers=0).fit(X[:64], y[:64]), path)
        jobs = {
            f"hypclf, {p}": partial(predict_hypclf, path=path, precision=p)
            for p in reversed(precisions)
        }
        compare(jobs | {"pipeline, float32": predict_pipeline}, args, X, y)


if __name__ == "__main__":
    main()
