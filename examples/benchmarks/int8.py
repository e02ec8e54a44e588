"""Measure what an int8 export costs each encoder, frozen, on BANKING77's test split.

    python examples/benchmarks/int8.py --data-dir DIR --models FOLDER --encoders NAME

The model has five rows a class, so many of its answers are close calls.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
from experiments import full_model
from tasks import TASKS

import hypclf
from hypclf.serving import OnnxClassifier


def main(data_dir, models, encoders):
    task = TASKS["banking77_5"](data_dir)
    X, y = task.test
    for encoder in encoders:
        path = models / f"frozen_{Path(encoder).name}.hypclf"
        clf = full_model(task, path, encoder=encoder, n_trainable_layers=0)
        with tempfile.TemporaryDirectory() as folder:
            hypclf.export_onnx(clf, folder, precision="int8")
            found, expected = OnnxClassifier(folder).predict(X), clf.predict(X)
        print(
            f"{encoder}: accuracy {np.mean(expected == y):.2%}, in int8 "
            f"{np.mean(found == y):.2%}, agreement {np.mean(found == expected):.2%}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--encoders", nargs="+", required=True)
    warnings.simplefilter("ignore")
    main(**vars(parser.parse_args()))
