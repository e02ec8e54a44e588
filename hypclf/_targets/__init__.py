"""Reading y, in whatever form users hold it.

`cells.read_y` parses the container. The first fit then settles a label space
(`settle.py`), and every y from there on goes through that space's ``encode``, which
gives `Targets`.
"""
