import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hypclf import LabelGrouper, plot

ODD = ["$5 or $10", r"$\nosuch{$", "_hidden_", "<b>a&b</b>"]
ODD_TREE = {"$x^$": ODD[:2], "_up": ODD[2:]}
Y = pd.DataFrame(np.eye(4, dtype=int), columns=ODD)
DRAW_ODD = {
    "disk": lambda: plot.PoincareDiskDisplay.from_hierarchy(ODD_TREE),
    "confusion": lambda: plot.HierarchicalConfusionDisplay.from_predictions(
        ODD, ODD, hierarchy=ODD_TREE
    ),
    "embedding": lambda: plot.TextEmbeddingDisplay.from_embeddings(Y, ODD),
    "groups": lambda: plot.LabelGroupDisplay.from_estimator(LabelGrouper().fit(Y), Y),
    "levels": lambda: plot.LevelReportDisplay.from_predictions(
        ODD, ODD, hierarchy=ODD_TREE, by=1
    ),
    "risk": lambda: plot.RiskCoverageDisplay(
        dict.fromkeys(ODD, np.array([0.5, 1])), dict.fromkeys(ODD, np.array([0, 0.1]))
    ).plot(),
    "scores": lambda: plot.LabelScoreDisplay.from_predictions(Y, Y),
}


@pytest.mark.parametrize("kind", DRAW_ODD)
def test_labels_stay_text(kind):
    file = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        DRAW_ODD[kind]().figure_.savefig(file, format="svg")
    drawn = {node.text for node in ElementTree.fromstring(file.getvalue()).iter()}
    assert drawn >= {*ODD, *(ODD_TREE if kind in ("disk", "confusion") else ())}


@pytest.mark.parametrize("kind", DRAW_ODD)
def test_a_display_draws_again_on_the_axes_given(kind):
    display = DRAW_ODD[kind]()
    figure = plt.figure(layout="constrained")
    ax = figure.subfigures(1, 2)[1].subplots()
    n_figures = len(plt.get_fignums())
    assert display.plot(ax) is display
    assert display.ax_ is ax
    assert ax.has_data()
    assert len(plt.get_fignums()) == n_figures


def test_a_long_name_keeps_both_its_ends():
    name = "start\n" + "x" * 100_000 + " end"
    text = plot.PoincareDiskDisplay.from_hierarchy({"a": [name]}).names_[name]
    assert text.get_text() == f"start {'x' * 13}…{'x' * 16} end"


def test_displays_look_inside_searches_and_pipelines(classifier, rows):
    X, y = rows
    pipeline = make_pipeline(StandardScaler(), "passthrough", clone(classifier))
    search = FrozenEstimator(GridSearchCV(pipeline, {}, cv=2).fit(X, y))
    model = search.best_estimator_[-1]
    scaled = search.best_estimator_[0].transform(X)
    for display, result in [
        (plot.PoincareDiskDisplay, "text_points"),
        (plot.HierarchicalConfusionDisplay, "confusion_matrix"),
        (plot.LabelScoreDisplay, "recall"),
        (plot.TextEmbeddingDisplay, "points"),
    ]:
        np.testing.assert_allclose(
            getattr(display.from_estimator(search, X[:20], y[:20]), result),
            getattr(display.from_estimator(model, scaled[:20], y[:20]), result),
        )
    assert plot.TrainingCurveDisplay.from_estimator(search).history is model.history_


def test_an_unfitted_estimator_is_refused_before_a_figure_opens(classifier):
    with pytest.raises(NotFittedError):
        plot.PoincareDiskDisplay.from_estimator(clone(classifier))
    assert not plt.get_fignums()


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(vars(plot), "LabelScoreDisplay", raising=False)
    with pytest.raises(ImportError, match="`plot` extra"):
        from hypclf.plot import LabelScoreDisplay  # noqa: F401


@pytest.mark.slow
def test_the_displays_do_not_import_torch():
    code = "import sys; from hypclf.plot import *; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
