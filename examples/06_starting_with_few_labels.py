"""How far do I get with a taxonomy and hardly any labels, and how do I add a class?"""

import numpy as np
from sklearn.model_selection import train_test_split

from hypclf import HypEmoClassifier
from hypclf.datasets import load_demo_emotions

demo = load_demo_emotions()
X, X_test, y, y_test = train_test_split(
    np.array(demo.data), demo.target, stratify=demo.target, random_state=0
)
clf = HypEmoClassifier(demo.hierarchy, classes="leaves", random_state=0)
print("The names alone:", clf.fit([], []).score(X_test, y_test))
print("And unlabelled texts:", clf.fit(X).score(X_test, y_test))

# 24 rows have their class, 100 only their family, such as "fear", and the rest nothing.
families = [demo.hierarchy.parents(label)[0] for label in y[24:124]]
clf.fit(X[:124], [*y[:24], *families], X_unlabeled=X[124:])
print("And a mix of labels:", clf.score(X_test, y_test))

larger = [*demo.hierarchy.edges, ("joy", "nostalgic")]
new_texts = ["That song takes me back to my school days.", "I miss our old summers."]
clf.set_params(warm_start=True, hierarchy=larger).fit(new_texts, ["nostalgic"] * 2)
print(clf.predict(["Those photos remind me of my childhood."]))
