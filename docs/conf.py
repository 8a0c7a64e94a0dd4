"""Sphinx's settings for the manual. Its source folder is the repository, so links work there and on the site alike."""

project = "Airloom"
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/*.rst"]
extensions = ["myst_parser", "sphinx.ext.autodoc"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints_format = "short"
default_role = "code"
html_theme = "furo"
html_title = "Airloom"
html_show_copyright = False
