"""Time a fit on ten rows a class of CLINC150, beside a tuned Trainer.

    python examples/benchmarks/time_to_accuracy.py --data-dir DATA

Each is one whole call, from loading the encoder to the last step. The Trainer's rate
was the best of 1e-4, 3e-4 and 1e-3 on the validation split. There, 10 epochs were
worse than 20, and 40 no better.
"""

import time

import numpy as np
from bench import make_parser, parse
from experiments import default_classifier
from trainer import fastest_precision, fit_trainer, prepare

TUNED = {"learning_rate": 3e-4, "num_train_epochs": 20, "warmup_steps": 0.1}


def main():
    bench, _ = parse(make_parser(__doc__))
    task, encoder = bench.task("clinc150"), bench.encoder()
    rows, (X, y) = task.few_rows(10, 0), getattr(task, bench.split)
    prepare(encoder)

    def hypclf(**settings):
        clf = default_classifier(task, bench, 0).set_params(**settings)
        return clf.fit(*rows).predict

    def trainer():
        precision, folder = fastest_precision(bench.device), bench.work_dir / "trainer"
        return fit_trainer(encoder, rows, bench.device, precision, folder, **TUNED)

    fits = {
        "hypclf": hypclf,
        "one_epoch": lambda: hypclf(max_epochs=1),
        "trainer": trainer,
    }
    for name, fit in fits.items():
        start = time.perf_counter()
        predict = fit()
        seconds = time.perf_counter() - start
        figures = {"seconds": seconds, "accuracy": np.mean(predict(X) == y)}
        bench.record(f"time_to_accuracy/{name}", 0, figures)


if __name__ == "__main__":
    main()
