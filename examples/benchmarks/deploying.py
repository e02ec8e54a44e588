"""Time an exported folder beside hypclf and a transformers pipeline, on CLINC150.

    python examples/benchmarks/deploying.py --data-dir DIR --model FILE

The model is one that `unknown.py few --save FILE` wrote. Each way of serving runs in a
process of its own, which imports only what that way needs.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

N_SINGLE_TEXTS = 300


def open_model(way, folder):
    """Return a function from a list of texts to their labels."""
    if way == "pipeline":  # Its head is random, so only its times count.
        import transformers

        transformers.logging.set_verbosity_error()
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            folder / "encoder", num_labels=150
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "encoder")
        classify = transformers.pipeline(
            "text-classification", model, tokenizer=tokenizer
        )
        return lambda texts: [row["label"] for row in classify(texts, batch_size=32)]
    if way == "hypclf":
        import hypclf

        return hypclf.load(folder / "model.hypclf").predict
    sys.path.insert(0, str(folder / way))
    from serving import OnnxClassifier

    return OnnxClassifier(folder / way).predict


def seconds_of(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def measure(way, folder, data_dir):
    rows = json.loads((data_dir / "clinc150" / "data_full.json").read_text())["test"]
    texts = [text for text, _ in rows]
    to_open, predict = seconds_of(open_model, way, folder)
    to_answer, _ = seconds_of(predict, texts[:1])
    singles = texts[:: len(texts) // N_SINGLE_TEXTS]
    one = statistics.median(seconds_of(predict, [text])[0] for text in singles)
    seconds, answers = seconds_of(predict, texts)
    right = sum(a == label for a, (_, label) in zip(answers, rows, strict=True))
    # Unlike getrusage, this does not count the process that started this one.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    print(
        f"{way:9} {len(texts) / seconds:6.0f} texts/s {1000 * one:5.1f} ms for one "
        f"{to_open + to_answer:5.2f} s to start {peak * 1024 / 1e6:5.0f} MB "
        f"accuracy {100 * right / len(rows):.2f}"
    )


def main(data_dir, model):
    import hypclf

    clf = hypclf.load(model)
    with tempfile.TemporaryDirectory() as folder:
        hypclf.save(clf, Path(folder, "model.hypclf"))
        hypclf.export_encoder(clf, Path(folder, "encoder"))
        for precision in "float32", "int8":
            hypclf.export_onnx(clf, Path(folder, precision), precision=precision)
        for way in "pipeline", "hypclf", "float32", "int8":
            options = ["--data-dir", data_dir, "--model", folder, "--way", way]
            subprocess.run([sys.executable, __file__, *options], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--way", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.way:
        measure(args.way, args.model, args.data_dir)
    else:
        main(args.data_dir, args.model)
