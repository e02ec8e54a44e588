"""No call holds a table of rows by labels, or labels by nodes, unless it returns one.

Each case runs in a process that may grow by less than such a table. The sizes in
docs/performance.md are measured by examples/benchmarks/scaling.py.
"""

import os
import subprocess
import sys

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limits"),
]

PRELUDE = """
import resource, warnings
import numpy as np, scipy.sparse
from sklearn.frozen import FrozenEstimator
from hypclf import BackoffClassifier, HypEmoClassifier

def make(n_classes, **params):
    tree = [(f"n{(i - 1) // 4}", f"n{i}") for i in range(1, n_classes)]
    clf = HypEmoClassifier(tree, encoder="precomputed", max_epochs=1, batch_size=256)
    clf.set_params(embedder__n_components=2, embedder__max_iter=1, device="cpu")
    return clf.set_params(**params), np.array([f"n{i}" for i in range(n_classes)])

warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
clf, names = make(9)
clf.fit(np.eye(9), names)  # Loads the libraries.
with open("/proc/self/statm") as file:
    limit = int(file.read().split()[0]) * resource.getpagesize() + 600 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
"""

CASES = {
    "many rows and classes": """
clf, names = make(8_000)
X, y = rng.normal(size=(24_000, 4)), np.resize(names, 24_000)
clf.set_params(scoring="loss").fit(X[:8_000], y[:8_000], X_val=X, y_val=y)
assert clf.temperature_ != 1
assert clf.predict(X).shape == (24_000,)
assert clf.project(X).shape == (24_000, 2)
assert BackoffClassifier(FrozenEstimator(clf)).fit(X, y).predict(X).shape == (24_000,)
""",
    "labels by nodes": """
clf, names = make(30_000, batch_size=32, early_stopping=False)
from skorch.callbacks import Callback
class Enough(Callback):
    def on_batch_end(self, net, **kwargs):
        raise StopIteration
try:
    clf.set_params(skorch_callbacks=[Enough()]).fit(rng.normal(size=(30_000, 4)), names)
except StopIteration:
    pass
""",
    "many rows and tags": """
clf, names = make(5_000, batch_size=512, early_stopping=False)
tags = rng.integers(0, 5_000, (100_000, 2))
X = rng.normal(size=(5_000, 8))[tags].sum(axis=1)
assert clf.fit(X, names[tags].tolist()).predict(X[:9]).shape == (9, 5_000)
""",
    "wide sparse features": """
clf, names = make(200, hierarchy="auto", batch_size=100)
X = scipy.sparse.random_array((400, 100_000), density=1e-4, rng=rng, format="csr")
assert clf.fit(X, np.resize(names, 400)).score(X, np.resize(names, 400)) > 0.9
""",
    "an update of wide sparse features": """
clf, names = make(100, hierarchy="auto", batch_size=100, warm_start=True)
X = scipy.sparse.random_array((200, 50_000), density=2e-4, rng=rng, format="csr")
clf.fit(X, np.resize(names, 200)).fit(X[:2], names[5:7])
assert clf.score(X[:2], names[5:7]) == 1
""",
}


@pytest.mark.parametrize("case", CASES)
def test_a_large_job_fits_in_little_memory(case):
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    script = PRELUDE + CASES[case]
    subprocess.run([sys.executable, "-c", script], env=one_thread, check=True)
