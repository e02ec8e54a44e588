"""Reading y, in whatever form users hold it.

`cells.read_y` parses the container. Each fit then makes a label space
(`fit_labels.py`), and every other y goes through that space's ``encode``, which gives
`Targets`.
"""
