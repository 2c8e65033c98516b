"""Sphinx's settings for `make site`. The source is the whole checkout, so links are those of the files."""

project = html_title = "loglin"
extensions = ["myst_parser"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/index.rst", "docs/**.md"]
myst_heading_anchors = 3
highlight_language = "text"
html_theme = "furo"
html_show_copyright = html_copy_source = False
