"""How do I train a classifier on labels that form a tree?

The demo sentences are model-written, so their score says nothing about real text.
"""

from sklearn.model_selection import train_test_split

from hypclf import HypEmoClassifier
from hypclf.datasets import load_demo_emotions

demo = load_demo_emotions()
print(demo.hierarchy)
X_train, X_test, y_train, y_test = train_test_split(
    demo.data, demo.target, stratify=demo.target, random_state=0
)

clf = HypEmoClassifier(demo.hierarchy, random_state=0).fit(X_train, y_train)

for text, label in zip(X_test[:5], clf.predict(X_test[:5]), strict=True):
    print(f"{label:>10}: {text}")
print(f"Accuracy on {len(X_test)} unseen sentences: {clf.score(X_test, y_test):.0%}")
