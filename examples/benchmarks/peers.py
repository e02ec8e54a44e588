"""Other libraries' classifiers, in the form that quality.py trains and scores."""

import tempfile
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator


@dataclass(eq=False, repr=False)
class SetFitClassifier(BaseEstimator):
    """SetFit (Tunstall et al. 2022): contrastive pairs, then a logistic regression.

    Each text gets ``n_pairs`` partners of its own class and as many of others.
    """

    encoder: str
    n_pairs: int
    learning_rate: float
    device: str = "auto"
    random_state: int = 0

    def fit(self, X, y):
        from datasets import Dataset
        from setfit import SetFitModel, Trainer, TrainingArguments

        self.classes_, codes = np.unique(y, return_inverse=True)
        device = None if self.device == "auto" else self.device
        self.model_ = SetFitModel.from_pretrained(self.encoder, device=device)
        rows = Dataset.from_dict({"text": list(X), "label": codes})
        with tempfile.TemporaryDirectory() as folder:
            arguments = TrainingArguments(
                folder,
                num_iterations=self.n_pairs,
                body_learning_rate=self.learning_rate,
                seed=self.random_state,
                save_strategy="no",
                report_to="none",
                show_progress_bar=False,
            )
            Trainer(self.model_, arguments, train_dataset=rows).train()
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(list(X), as_numpy=True)
