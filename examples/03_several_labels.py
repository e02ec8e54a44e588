"""How do I predict several labels for one text?

Each text here joins two of the model-written demo sentences, and has both their labels.
"""

import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MultiLabelBinarizer

from hypclf import GroupedBertClassifier
from hypclf.datasets import load_demo_emotions

sentences, emotions = load_demo_emotions(return_X_y=True)
texts = [f"{a} {b}" for a, b in zip(sentences[::2], sentences[1::2], strict=True)]
binarizer = MultiLabelBinarizer()
Y = binarizer.fit_transform(zip(emotions[::2], emotions[1::2], strict=True))
Y = pd.DataFrame(Y, columns=binarizer.classes_)
X_train, X_test, Y_train, Y_test = train_test_split(texts, Y, random_state=0)

# Group the labels in pairs, by what their names mean to the encoder.
clf = GroupedBertClassifier(max_epochs=4, validation_fraction=0.2, random_state=0)
clf.set_params(grouper__group_size=2, grouper__label_vectors="encoder")
clf.fit(X_train, Y_train)

print("Groups:", clf.label_groups_)
print("Thresholds:", clf.threshold_.round(2))
print(X_test[0], binarizer.inverse_transform(clf.predict(X_test[:1])))
print(f"Macro F1: {clf.score(X_test, Y_test):.2f}")
