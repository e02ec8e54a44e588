"""Time shallow models and cascades beside the full model and its peers.

    python examples/benchmarks/cascade.py banking77 --data-dir DIR --models FOLDER
    python examples/benchmarks/cascade.py banking77 --few-rows --data-dir DIR --models F

FOLDER keeps what has been fitted, so a second run only times. All of ours are exported
in int8. The ways take turns, and each one's rate is its median over the turns.
"""

import argparse
import time
import warnings
from pathlib import Path

import joblib
import numpy as np
from experiments import SMALL, full_model
from sklearn.frozen import FrozenEstimator
from tasks import TASKS

import hypclf
from hypclf.serving import OnnxClassifier

BASE = "sentence-transformers/all-mpnet-base-v2"


def kept(path, make):
    if not path.exists():
        joblib.dump(make(), path)
    return joblib.load(path)


def exported(path, make):
    if not path.exists():
        hypclf.export_onnx(make(), path, precision="int8")
    return OnnxClassifier(path).predict


def cascade(full, texts):
    clf = hypclf.CascadeClassifier(FrozenEstimator(full), random_state=0).fit(texts)
    print(f"The copy answers {clf.answer_rate_:.0%} of its held-out texts.")
    return clf


def model2vec(task, models):
    """Fit model2vec's classifier, on a table that it distils from the same encoder."""
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    table = kept(models / "model2vec.joblib", lambda: distill(SMALL))
    clf = StaticModelForClassification.from_static_model(model=table)
    clf.fit(list(task.train.X), list(task.train.y), device="cpu")
    return clf.to_pipeline()


def usual_int8(full, folder):
    """Serve our fine-tuned weights as sentence-transformers' and SetFit's exports do.

    That is onnxruntime's dynamic int8, on batches of 32 texts sorted by length.
    """
    import onnx
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic
    from transformers import PreTrainedTokenizerFast

    if not folder.exists():
        hypclf.export_onnx(full, folder)
        graph = onnx.load(folder / "model.onnx")
        quantize_dynamic(graph, folder / "int8.onnx", per_channel=True)
    session = onnxruntime.InferenceSession(folder / "int8.onnx")
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), pad_token="[PAD]"
    )
    options = {"padding": True, "return_token_type_ids": True, "return_tensors": "np"}

    def predict(texts):
        order, codes = np.argsort([-len(text) for text in texts]), []
        for rows in np.split(order, range(32, len(order), 32)):
            feed = tokenizer([texts[row] for row in rows], **options)
            codes.append(session.run(None, dict(feed))[0].argmax(axis=1))
        return full.classes_[np.concatenate(codes)[order.argsort()]]

    return predict


def with_all_rows(name, task, models, peers):
    full = full_model(task, models / f"{name}.hypclf")
    ways = {
        "full": exported(models / f"{name}_full", lambda: full),
        "cascade": exported(
            models / f"{name}_cascade", lambda: cascade(full, task.train.X)
        ),
    }
    if peers:
        table = full_model(task, models / f"{name}_0.hypclf", n_layers=0)
        ways["n_layers=0"] = exported(models / f"{name}_0", lambda: table)
        peer = kept(models / f"{name}_model2vec", lambda: model2vec(task, models))
        ways["model2vec"] = lambda X: peer.predict(X, use_multiprocessing=False)
        ways["usual int8"] = usual_int8(full, models / f"{name}_usual")
    return ways


def with_few_rows(name, task, few, models):
    """Label five rows a class, and leave the other training texts to the copy."""
    stem = models / f"{name}_few"
    full = full_model(few, stem.with_suffix(".hypclf"), encoder=BASE)
    return {
        "full": exported(Path(f"{stem}_full"), lambda: full),
        "cascade": exported(
            Path(f"{stem}_cascade"), lambda: cascade(full, task.train.X)
        ),
    }


def compare(ways, test, n_turns):
    _, distinct = np.unique(test.X, return_index=True)
    X, y = list(test.X[np.sort(distinct)]), test.y[np.sort(distinct)]
    seconds, answers = {way: [] for way in ways}, {}
    for _ in range(n_turns):
        for way, predict in ways.items():
            start = time.perf_counter()
            answers[way] = np.asarray(predict(X))
            seconds[way].append(time.perf_counter() - start)
    for way in ways if n_turns else ():
        own, full = np.median(seconds[way]), np.median(seconds["full"])
        print(
            f"{way:11} {len(X) / own:7,.0f} texts/s {full / own:5.1f}x "
            f"accuracy {np.mean(answers[way] == y):.2%} "
            f"agreement {np.mean(answers[way] == answers['full']):.2%}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--few-rows", action="store_true")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--turns", type=int, default=5)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    task = TASKS[args.task](args.data_dir)
    if args.few_rows:
        few = TASKS[f"{args.task}_5"](args.data_dir)
        ways = with_few_rows(args.task, task, few, args.models)
    else:
        ways = with_all_rows(args.task, task, args.models, not args.no_peers)
    compare(ways, task.test, args.turns)
