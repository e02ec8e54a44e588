"""Time one of deploying.py's ways, in a process that imports only what that way needs.

It takes the way and a path as arguments, and a JSON list of texts as its input.
"""

import json
import random
import statistics
import sys
import time
from pathlib import Path

N_SINGLE_TEXTS, N_LONG_TEXTS, TEXTS_IN_A_LONG_ONE = 100, 100, 20
BATCH_SIZE = 32
# A quick way is timed again until this many seconds have gone by.
MIN_SECONDS = 3


def open_pipeline(path):
    import transformers

    transformers.logging.set_verbosity_error()
    classify = transformers.pipeline("text-classification", str(path), device="cpu")
    return lambda texts: [
        row["label"] for row in classify(texts, batch_size=BATCH_SIZE, truncation=True)
    ]


def open_saved(path):
    import hypclf

    return hypclf.load(path).predict


def open_exported(path):
    sys.path.insert(0, str(path))
    from serving import OnnxClassifier

    return OnnxClassifier(path).predict


def open_usual_int8(path):
    """Serve padded batches of texts that are sorted by length."""
    import os

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import numpy as np
    import onnxruntime
    from tokenizers import Tokenizer

    session = onnxruntime.InferenceSession(path / "int8.onnx")
    tokenizer = Tokenizer.from_file(str(path / "tokenizer.json"))
    tokenizer.enable_padding()
    classes = np.array(json.loads((path / "classes.json").read_text()))

    def predict(texts):
        order, codes = np.argsort([-len(text) for text in texts]), []
        for rows in np.split(order, range(BATCH_SIZE, len(order), BATCH_SIZE)):
            batch = tokenizer.encode_batch([texts[row] for row in rows])
            feed = {
                "input_ids": np.array([text.ids for text in batch]),
                "attention_mask": np.array([text.attention_mask for text in batch]),
                "token_type_ids": np.array([text.type_ids for text in batch]),
            }
            codes.append(session.run(None, feed)[0].argmax(axis=1))
        return classes[np.concatenate(codes)[order.argsort()]]

    return predict


def open_model2vec(path):
    import joblib

    model = joblib.load(path)
    return lambda texts: model.predict(texts, use_multiprocessing=False)


OPENERS = {
    "pipeline": open_pipeline,
    "load": open_saved,
    "usual_int8": open_usual_int8,
    "model2vec": open_model2vec,
}


def timed(function, argument):
    start = time.perf_counter()
    result = function(argument)
    return time.perf_counter() - start, result


def rate(predict, texts, min_seconds):
    """Return the median number of texts a second, and the answers."""
    times = []
    while not times or sum(times) < min_seconds:
        seconds, answers = timed(predict, texts)
        times.append(seconds)
    return len(texts) / statistics.median(times), answers


def peak_megabytes():
    # Unlike getrusage, this does not count the process that started this one.
    kilobytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return int(kilobytes) * 1024 / 1e6


def measure(way, path, texts):
    to_open, predict = timed(OPENERS.get(way, open_exported), path)
    to_answer, _ = timed(predict, texts[:1])
    singles = texts[:: len(texts) // N_SINGLE_TEXTS]
    one = statistics.median(timed(predict, [text])[0] for text in singles)
    rng = random.Random(0)
    long_texts = [
        ". ".join(rng.sample(texts, TEXTS_IN_A_LONG_ONE)) for _ in range(N_LONG_TEXTS)
    ]
    short_rate, answers = rate(predict, texts, MIN_SECONDS)
    return {
        "short_a_second": short_rate,
        "long_a_second": rate(predict, long_texts, MIN_SECONDS / 3)[0],
        "one_text_ms": 1000 * one,
        "start_seconds": to_open + to_answer,
        "peak_mb": peak_megabytes(),
        "answers": [str(answer) for answer in answers],
    }


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]), json.load(sys.stdin))))
