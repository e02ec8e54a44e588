"""One probability model of the labels, in NumPy. docs/label_model.md has its equations.

A class's rows are Gaussian around its mean, with a covariance that all classes share.
A mean is what the class's name predicts, plus an offset for each of its ancestors, plus
one of its own. The model gives a head its first weights, places the labels
that an update adds, and stands in for the rows that a classifier does not keep.
"""
