"""Sphinx's settings for the manual: `make docs`."""

import padengine

project = "padengine"
release = padengine.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"  # Docstrings mark code with single backticks.
autodoc_default_options = {"members": True}
autodoc_typehints = "none"  # Spelled out, the aliases would bury the arguments.
autodoc_inherit_docstrings = False
smartquotes = False
toc_object_entries_show_parents = "hide"


def _without_unknown(app, what, name, value, options, signature, annotation):
    """`**unknown` takes no argument: it only improves the error for a wrong keyword."""
    return signature and signature.replace(", **unknown", ""), annotation


def _is_tuple_field(app, what, name, value, skip, options):
    """The signature lists those, and all that their docstrings say is a position."""
    return skip or str(value.__doc__).startswith("Alias for field")


def setup(app):
    app.connect("autodoc-skip-member", _is_tuple_field)
    app.connect("autodoc-process-signature", _without_unknown)
