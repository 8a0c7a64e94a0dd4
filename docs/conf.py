"""Sphinx's settings for the manual. Its source folder is the repository, so links work there and on the site alike."""

import re

from sphinx.application import Sphinx

project = "Airloom"
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/*.rst"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.mathjax", "sphinx-mathjax-offline"]
myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 3
autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # NumPy's array types would fill several lines of each signature
toc_object_entries_show_parents = "hide"
default_role = "code"
smartquotes = False  # readers copy values such as "digital" into their scenarios
html_theme = "furo"
html_title = "Airloom"
html_show_copyright = False
html_static_path = ["static"]
html_css_files = ["manual.css"]


def _adapt(app: Sphinx, page: str, source: list[str]) -> None:
    """The pages are plain Markdown for a git host. The site also shows files' names, and aligns equation numbers."""
    text = re.sub(r'^```(\w+) title="(.+)"$', r"```{code-block} \1\n:caption: \2\n", source[0], flags=re.M)
    source[0] = re.sub(r"\\qquad \((\d+)\)$", r"\\tag{\1}", text, flags=re.M)


def _drop_placeholder(
    app: Sphinx, kind: str, name: str, thing: object, options: object, lines: list[str]
) -> None:
    """Python gives this text to each field of a named tuple that has no description."""
    if lines and lines[0].startswith("Alias for field number"):
        lines.clear()


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", _drop_placeholder)
    app.connect("source-read", _adapt)
