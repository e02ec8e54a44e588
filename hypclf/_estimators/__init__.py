"""The embedder, the grouper and the two text classifiers."""
