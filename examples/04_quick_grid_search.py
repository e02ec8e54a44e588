"""How do I search a grid without paying for the encoder in every fit?

A frozen encoder with a cache encodes each text once, for all folds and candidates.
"""

import tempfile

import pandas as pd
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV

from hypclf import HypEmoClassifier
from hypclf.datasets import load_demo_emotions
from hypclf.metrics import hierarchical_f1_score

demo = load_demo_emotions()
with tempfile.TemporaryDirectory() as cache:
    search = GridSearchCV(
        HypEmoClassifier(
            demo.hierarchy, n_trainable_layers=0, memory=cache, random_state=0
        ),
        {"learning_rate": [3e-4, 3e-3], "dropout": [0.1, 0.4]},
        scoring=make_scorer(hierarchical_f1_score, hierarchy=demo.hierarchy),
        cv=3,
    ).fit(demo.data, demo.target)

print(pd.DataFrame(search.cv_results_).filter(regex="param_|mean_test").round(4))
