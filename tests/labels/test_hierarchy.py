import copy
import io
import json
import pickle
import pickletools

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypclf import LabelHierarchy
from hypclf._labels import graph
from hypclf._labels.hierarchy import MAX_NODES_DRAWN
from hypclf._labels.lookup import ancestor_matrix, locate, top_branches

CSV = "root,warm\nroot,cold\nwarm,glad\nwarm,proud\ncold,sad\ncold,cross\n"
NESTED = {"root": {"warm": ["glad", "proud"], "cold": {"sad": {}, "cross": None}}}

dags = st.lists(
    st.tuples(st.integers(0, 14), st.integers(1, 5)), min_size=1, max_size=40
).map(lambda steps: [(f"n{start}", f"n{start + step}") for start, step in steps])


def read_csv(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def flip(pairs):
    return [(child, parent) for parent, child in pairs]


FORMS = {
    "array": np.array,
    "iterator": iter,
    "set": set,
    "repeated": lambda tree: tree[::-1] * 2,
    "closure": lambda tree: list(nx.transitive_closure(nx.DiGraph(tree)).edges),
    "networkx": nx.DiGraph,
    "hierarchy": LabelHierarchy,
    "unnamed columns": pd.DataFrame,
    "child first": lambda tree: pd.DataFrame(flip(tree), columns=["Child ", "PARENT"]),
    "parent_id": lambda tree: pd.DataFrame(flip(tree), columns=["id", "parent_id"]),
    "more columns": lambda tree: read_csv("parent,child\n" + CSV).assign(note=1.5),
    "empty column": lambda tree: read_csv("a,b\n" + CSV).assign(c=np.nan),
    "polars": lambda tree: pl.DataFrame(flip(tree), ["child", "parent"], orient="row"),
    "spreadsheet": lambda tree: read_csv(
        "parent,child\n,root\n,\nsad,sad\n warm\u00a0, glad \nsad,\n" + CSV
    ),
    "nested": lambda tree: NESTED,
    "flat mapping": lambda tree: nx.to_dict_of_lists(nx.DiGraph(tree)),
    "lists of mappings": lambda tree: {
        "root": [{"warm": ("glad", "proud")}, {"cold": {"sad", "cross"}}]
    },
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_graph(tree, form):
    hierarchy = LabelHierarchy(FORMS[form](tree))
    assert hierarchy.nodes == ("root", "cold", "warm", "cross", "glad", "proud", "sad")
    assert sorted(hierarchy.edges) == sorted(tree)
    assert hierarchy == LabelHierarchy(tree)
    assert hash(hierarchy) == hash(LabelHierarchy(tree))


@pytest.mark.filterwarnings("ignore:The hierarchy (looks reversed|may hold)")
@given(dags)
def test_queries_agree_with_networkx(edges):
    hierarchy = LabelHierarchy(edges)
    direct = nx.transitive_reduction(nx.DiGraph(edges))
    assert set(hierarchy.edges) == set(direct.edges)
    assert hierarchy == LabelHierarchy(nx.transitive_closure(direct))
    assert set(hierarchy.leaves) == {n for n in direct if not direct.out_degree(n)}
    assert set(hierarchy.roots) == {n for n in direct if not direct.in_degree(n)}
    matrix, names = ancestor_matrix(hierarchy).toarray(), np.array(hierarchy.nodes)
    assert not np.triu(matrix).any()
    for row, node in enumerate(hierarchy.nodes):
        above = nx.ancestors(direct, node)
        assert set(hierarchy.ancestors(node)) == set(names[matrix[row]]) == above
        assert set(hierarchy.parents(node)) == set(direct.predecessors(node))
        assert set(hierarchy.children(node)) == set(direct.successors(node))
        longest = nx.dag_longest_path_length(direct.subgraph({node, *above}))
        assert hierarchy.depth(node) == longest

    direct.add_edges_from(("top", root) for root in hierarchy.roots)
    up = dict(nx.all_pairs_shortest_path_length(direct.reverse()))
    for a in hierarchy.nodes:
        for b in hierarchy.nodes:
            shortest = min(up[a][n] + up[b][n] for n in up[a] if n in up[b])
            assert hierarchy.distance(a, b) == shortest


def test_numbers_name_the_same_node_in_any_type():
    hierarchy = LabelHierarchy(read_csv("parent,child\n,1\n1,3\n1,4\n"))
    assert hierarchy == LabelHierarchy([("1", 3.0), (np.int8(1), "4")])
    assert locate(hierarchy, [3, 3.0, "3", np.float32(4)]).tolist() == [1, 1, 1, 2]
    assert 3 in hierarchy
    assert 3.5 not in hierarchy
    assert None not in hierarchy


def test_a_lone_node_gets_a_root_so_that_edges_record_it():
    hierarchy = LabelHierarchy({"root": ["glad"], "spam": []})
    assert hierarchy.children("root'") == ("root", "spam")
    assert LabelHierarchy(hierarchy.edges) == hierarchy


def test_is_immutable_and_pickles_as_its_edges(tree):
    hierarchy = LabelHierarchy(tree)
    with pytest.raises(AttributeError, match="immutable"):
        hierarchy.edges = ()
    data = pickle.dumps(hierarchy)
    assert pickle.loads(data) == copy.deepcopy(hierarchy) == hierarchy
    assert [op.name for op, *_ in pickletools.genops(data)].count("STACK_GLOBAL") == 1
    assert hierarchy != LabelHierarchy(tree[:-1])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "empty"),
        ({}, "empty"),
        ([("a", None), ("b", None)], "no row has both"),
        ("taxonomy.csv", "'parrott'.*read it with pandas"),
        (None, "must be .parent, child. pairs"),
        (["ab", "cd"], "Row 0.*'ab'"),
        ([("a", "b"), ("a", "b", "c")], "Row 1.*from_paths"),
        ([("a", ("b", "c"))], "string or a number"),
        ({"a": [["b", "c"]]}, "children of 'a'"),
        ([("a", "b"), ("b", "c"), ("c", "b")], "cycle: '[bc]' > '[bc]' > '[bc]'"),
        (nx.Graph([("a", "b")]), "undirected"),
        (read_csv("parent;child\na;b\n"), "separator"),
        (read_csv("a,b,c\nx,y,z\n"), "from_paths"),
        ({"a": ["b"], None: ["a"]}, "parent with no name"),
    ],
)
def test_bad_input_is_refused_with_its_cause(source, message):
    with pytest.raises((ValueError, TypeError), match=message):
        LabelHierarchy(source)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (read_csv(CSV, header=None)[[1, 0]], "looks reversed"),
        ({"glad": "warm", "proud": "warm"}, "looks reversed"),
        (read_csv(CSV), "header=None"),
        (read_csv("parent,child\nwarm,glad\n,proud\n"), "empty for 'proud'"),
        (read_csv("parent,child\nroot,warm\n,cold\ncold,sad\n"), "empty for 'cold'"),
        (read_csv("Our labels,\nParent,Child\n" + CSV), "header.*'Parent'"),
        (read_csv("a,b\nx,y\nparent,child\n"), "header.*'parent'"),
        ([("root", "warm"), ("Warm", "glad")], "letter case"),
        ([("root", "warm"), ("warm.", "glad")], "stray marks"),
        ([("root", "warm\0"), ("warm", "glad")], "stray marks"),
        ({"root": {"billing": ["other"], "login": ["other", "reset"]}}, "'other'.*sep"),
    ],
)
def test_likely_slips_are_warned_of(source, message):
    with pytest.warns(UserWarning, match=message):
        LabelHierarchy(source)


def test_unknown_labels_are_all_listed_with_their_nearest_match(tree):
    with pytest.raises(ValueError, match="not in the hierarchy") as error:
        locate(LabelHierarchy(tree), ["sad", "Glad", "glad ", "prowd", *"123456"])
    for label, match in [("Glad", "glad"), ("glad ", "glad"), ("prowd", "proud")]:
        assert f"{label!r} (did you mean {match!r}?)" in str(error.value)
    assert "'6'" in str(error.value)


def test_top_branches_lie_below_a_single_root(tree):
    assert top_branches(LabelHierarchy(tree)).tolist() == [0, 1, 2, 1, 2, 2, 1]
    assert top_branches(LabelHierarchy(tree[2:])).tolist() == [0, 1, 0, 1, 1, 0]


@pytest.mark.parametrize("container", [list, pd.DataFrame])
def test_ragged_paths_and_their_labels_match(container):
    rows = [["sadness", "sadness", "grief"], ["joy ", "pride", ""], ["joy", None, None]]
    paths = container(rows)
    hierarchy = LabelHierarchy.from_paths(paths)
    assert hierarchy.edges == (("joy", "pride"), ("sadness", "grief"))
    assert LabelHierarchy.labels_from_paths(paths).tolist() == ["grief", "pride", "joy"]
    labels = LabelHierarchy.labels_from_paths(paths, sep="/").tolist()
    assert labels == ["sadness/grief", "joy/pride", "joy"]
    qualified = LabelHierarchy.from_paths(paths, sep="/")
    assert qualified == LabelHierarchy.from_paths(labels, sep="/")
    assert all(label in qualified for label in labels)


@pytest.mark.parametrize(
    "paths",
    [
        [["joy", "cheerfulness", "joy"]],
        [["billing", "other"], ["login", "other"]],
        [["billing", "other"], ["other", "spam"]],
    ],
)
def test_a_name_in_two_places_needs_sep(paths):
    with pytest.raises(ValueError, match=r"several places.*sep="):
        LabelHierarchy.from_paths(paths)
    assert len(LabelHierarchy.from_paths(paths, sep="/")) == sum(map(len, paths))


@pytest.mark.parametrize(
    ("paths", "sep", "message"),
    [
        ([["a", "b"], [None, "c"]], "/", "Row 1 has an empty cell"),
        (["a/b", "//c"], "/", "Row 1 has an empty cell"),
        ([["disk", "I/O"]], "/", "inside a name"),
        (["a/b"], None, "pass sep"),
        ([["a", "b"]], "", "sep must be"),
        ([["a", "b"], [None, None]], None, "rows are empty: 1"),
    ],
)
def test_bad_paths_are_refused(paths, sep, message):
    with pytest.raises(ValueError, match=message):
        LabelHierarchy.labels_from_paths(paths, sep)


def test_prints_as_a_tree():
    hierarchy = LabelHierarchy({"a": ["b", "c"], "b": ["d", "e"], "c": ["e"]})
    assert str(hierarchy).splitlines() == [
        "a",
        "├── b",
        "│   ├── d",
        "│   └── e (also under 'c')",
        "└── c",
    ]


def test_notebook_display_is_escaped_and_bounded():
    page = LabelHierarchy({"<script>": range(5000)})._repr_html_()
    assert "&lt;script&gt; (+4,501)" in page
    assert "<script>" not in page
    assert page.count("\n") == MAX_NODES_DRAWN


def test_depth_is_not_bound_by_the_recursion_limit():
    nested = {}
    for level in range(1200, -1, -1):
        nested = {level: nested}
    hierarchy = pickle.loads(pickle.dumps(LabelHierarchy(nested)))
    assert hierarchy.depth() == hierarchy.distance(0, 1200) == 1200
    assert str(hierarchy).endswith("701 more nodes")


@pytest.mark.parametrize("limit", ["MAX_NODES", "MAX_DEPTH", "MAX_ANCESTOR_PAIRS"])
def test_a_hierarchy_past_a_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(graph, limit, 50)
    assert len(LabelHierarchy((n, n + 1) for n in range(9))) == 10
    with pytest.raises(ValueError, match="more than 50"):
        LabelHierarchy((n, n + 1) for n in range(51))


def test_a_mapping_that_holds_itself_is_refused():
    loop = {}
    loop["a"] = {"b": loop}
    with pytest.raises(ValueError, match="levels"):
        LabelHierarchy(loop)


def test_the_hypemo_authors_trees(data_dir):
    def read(name):
        path = data_dir / "hierarchies" / f"hypemo-{name}.tsv"
        return pd.read_csv(path, sep="\t", names=["child", "parent"])

    hierarchy = LabelHierarchy(read("goemotions"))
    assert hierarchy.ancestors("joy") == ("root", "semi-positive", "positive")
    table = read("empathetic-dialogues")
    with pytest.raises(ValueError, match=r"cycle: (?=.*'afraid')(?=.*'horror')"):
        LabelHierarchy(table)
    mended = table.query("not (parent == 'horror' and child == 'afraid')")
    assert LabelHierarchy(mended).parents("horror") == ("afraid",)


def test_wordnet_mammals_keep_their_closure(data_dir):
    closure = pd.read_csv(data_dir / "wordnet" / "mammal_closure.csv")
    hierarchy = LabelHierarchy(closure[["id2", "id1"]])
    assert (len(hierarchy), ancestor_matrix(hierarchy).nnz) == (1180, 6540)
    assert len(hierarchy.parents("elephant.n.01")) == 2


def test_parrott_follows_the_published_table(data_dir):
    table = json.loads((data_dir / "hierarchies" / "parrott.json").read_text())
    with pytest.raises(ValueError, match="sep="):
        LabelHierarchy(table)
    assert "joy/cheerfulness/joy" in LabelHierarchy.from_paths(table, sep="/")
    paths = [
        dict.fromkeys(["emotion", primary, secondary, tertiary])
        for primary, families in table.items()
        for secondary, members in families.items()
        for tertiary in members
    ]
    assert LabelHierarchy("parrott") == LabelHierarchy.from_paths(paths)


def test_goemotions_follows_its_makers_mappings(data_dir):
    folder, hierarchy = data_dir / "goemotions", LabelHierarchy("goemotions")
    assert set(hierarchy.leaves) == set((folder / "emotions.txt").read_text().split())
    for name, suffix in [("sentiment", ""), ("ekman", "_group")]:
        mapping = json.loads((folder / f"{name}_mapping.json").read_text())
        for group, labels in mapping.items():
            assert all(group + suffix in hierarchy.ancestors(x) for x in labels)


def test_empathetic_dialogues_has_its_labels_as_leaves(data_dir):
    labels = (data_dir / "empathetic_dialogues" / "labels.txt").read_text().split()
    assert sorted(LabelHierarchy("empathetic_dialogues").leaves) == sorted(labels)


def test_schwartz_follows_the_valueeval_taxonomy(data_dir):
    values = json.loads((data_dir / "valueeval" / "values.json").read_text())["values"]
    published = {(top, value["level2"]) for value in values for top in value["level3"]}
    published |= {("Values", top) for top, _ in published}
    assert set(LabelHierarchy("schwartz").edges) == published
