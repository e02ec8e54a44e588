"""Sphinx settings."""

import hypclf

project = "hypclf"
release = hypclf.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autosummary"]
html_theme = "furo"
html_show_copyright = False
default_role = "literal"
exclude_patterns = ["_build"]
templates_path = ["_templates"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
