"""Time an exported folder beside hypclf and a transformers pipeline, on CLINC150.

    python examples/benchmarks/deploying.py --data-dir DIR --models FOLDER

FOLDER is one that `cascade.py clinc150` has filled. Each way of serving runs in a
process of its own, which imports only what that way needs.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

N_SINGLE_TEXTS, N_LONG_TEXTS, TEXTS_IN_A_LONG_ONE = 100, 100, 20
WAYS = ["pipeline", "hypclf", "float32", "int8", "cascade", "n_layers=0"]


def open_model(way, models):
    """Return a function from a list of texts to their labels."""
    if way == "pipeline":  # Its head is random, so only its times count.
        import transformers

        transformers.logging.set_verbosity_error()
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            models / "clinc150_encoder", num_labels=150
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            models / "clinc150_encoder"
        )
        classify = transformers.pipeline(
            "text-classification", model, tokenizer=tokenizer
        )
        return lambda texts: [row["label"] for row in classify(texts, batch_size=32)]
    if way == "hypclf":
        import hypclf

        return hypclf.load(models / "clinc150.hypclf").predict
    suffix = {"int8": "full", "n_layers=0": "0"}.get(way, way)
    sys.path.insert(0, str(models / f"clinc150_{suffix}"))
    from serving import OnnxClassifier

    return OnnxClassifier(sys.path[0]).predict


def seconds_of(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def peak_megabytes():
    # Unlike getrusage, this does not count the process that started this one.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return peak * 1024 / 1e6


def measure(way, models, texts):
    to_open, predict = seconds_of(open_model, way, models)
    to_answer, _ = seconds_of(predict, texts[:1])
    singles = texts[:: len(texts) // N_SINGLE_TEXTS]
    one = statistics.median(seconds_of(predict, [text])[0] for text in singles)
    short, _ = seconds_of(predict, texts)
    rng = random.Random(0)
    long_texts = [
        ". ".join(rng.sample(texts, TEXTS_IN_A_LONG_ONE)) for _ in range(N_LONG_TEXTS)
    ]
    long, _ = seconds_of(predict, long_texts)
    one_long = statistics.median(seconds_of(predict, [x])[0] for x in long_texts[:15])
    print(
        f"{way:10} {len(texts) / short:6.0f} and {N_LONG_TEXTS / long:5.0f} texts/s, "
        f"{1000 * one:5.2f} and {1000 * one_long:5.1f} ms for one, "
        f"{to_open + to_answer:5.2f} s to start, {peak_megabytes():4.0f} MB"
    )


def measure_a_million(way, models, texts):
    """Score a million distinct rows: test texts, each with a number after it."""
    rows = [f"{texts[row % len(texts)]} {row // len(texts)}" for row in range(10**6)]
    seconds, _ = seconds_of(open_model(way, models), rows)
    print(f"{way}: a million rows in {seconds:.0f} s, {peak_megabytes():.0f} MB")


def main(data_dir, models):
    import hypclf

    clf = hypclf.load(models / "clinc150.hypclf")
    hypclf.export_encoder(clf, models / "clinc150_encoder")
    if not (models / "clinc150_float32").exists():
        hypclf.export_onnx(clf, models / "clinc150_float32")
    for way in WAYS:
        options = ["--data-dir", data_dir, "--models", models, "--way", way]
        subprocess.run([sys.executable, __file__, *options], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--way", choices=WAYS)
    parser.add_argument("--million", action="store_true", help="with one --way")
    args = parser.parse_args()
    if args.way:
        rows = json.loads((args.data_dir / "clinc150" / "data_full.json").read_text())
        job = measure_a_million if args.million else measure
        job(args.way, args.models, [text for text, _ in rows["test"]])
    else:
        main(args.data_dir, args.models)
