"""Draw a hierarchy as a tree of text."""

from hypclf._inputs.tables import show_some
from hypclf._labels.graph import Graph

MAX_NODES_DRAWN = 500


def draw_tree(graph: Graph) -> str:
    """Draw each node once, under its first parent.

    Nodes are in order of depth, so a large hierarchy shows its upper levels.
    """
    n_drawn = min(len(graph.nodes), MAX_NODES_DRAWN)
    roots: list[int] = []
    below: list[list[int]] = [[] for _ in range(n_drawn)]
    for node, parents in enumerate(graph.parents[:n_drawn]):
        (below[parents[0]] if parents else roots).append(node)

    lines = []
    stack = [(root, "", "") for root in reversed(roots)]
    while stack:
        node, branch, indent = stack.pop()
        lines.append(branch + _caption(graph, node, n_drawn))
        for position, child in enumerate(reversed(below[node])):
            fork, trunk = ("├── ", "│   ") if position else ("└── ", "    ")
            stack.append((child, indent + fork, indent + trunk))
    if n_drawn < len(graph.nodes):
        lines.append(f"... and {len(graph.nodes) - n_drawn:,} more nodes")
    return "\n".join(lines)


def _caption(graph: Graph, node: int, n_drawn: int) -> str:
    name = graph.nodes[node]
    caption = name if name.isprintable() else repr(name)
    if others := [graph.nodes[parent] for parent in graph.parents[node][1:]]:
        caption += f" (also under {show_some(others)})"
    if n_hidden := sum(child >= n_drawn for child in graph.children[node]):
        caption += f" (+{n_hidden:,})"
    return caption
