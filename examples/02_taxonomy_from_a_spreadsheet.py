"""How do I use the taxonomy in my spreadsheet, and ship the model?

The tickets are model-written. With your own, start from pandas.read_csv or read_excel.
"""

import tempfile
from pathlib import Path

import pandas as pd

import hypclf
from hypclf import HypEmoClassifier, LabelHierarchy

tickets = pd.DataFrame(
    [
        ("I was charged twice, please send one payment back", "billing", "refund"),
        ("The order never came and I want my money returned", "billing", "refund"),
        ("Could you put our VAT number on the invoice?", "billing", "other"),
        ("Can we pay by bank transfer next year?", "billing", "other"),
        ("I forgot my password and the reset link is dead", "login", "password"),
        ("It says my new password is too short", "login", "password"),
        ("The code by text message never arrives", "login", "other"),
        ("Can our staff sign in with their work accounts?", "login", "other"),
    ],
    columns=["text", "team", "topic"],
)

# Both teams have a topic called "other", so name each node by its whole path.
paths = tickets[["team", "topic"]]
hierarchy = LabelHierarchy.from_paths(paths, sep="/")
y = LabelHierarchy.labels_from_paths(paths, sep="/")
clf = HypEmoClassifier(hierarchy, random_state=0).fit(tickets["text"], y)

with tempfile.TemporaryDirectory() as folder:
    hypclf.save(clf, Path(folder, "tickets.hypclf"))
    clf = hypclf.load(Path(folder, "tickets.hypclf"))

new = ["Please reimburse last month", "I can't get into my account"]
print(pd.DataFrame(clf.predict_node_proba(new).T, hierarchy.nodes, new).round(2))
