"""Label hierarchies: the graph, the forms it is read from, and the built-in ones."""
