"""Sphinx's settings. The source folder is the repository, so that docs/ and notebooks/ can link."""

import re

from pygments.lexers.special import TextLexer

project = "podsim"
extensions = ["myst_nb"]
root_doc = "docs/index"
include_patterns = ["docs/**.md", "notebooks/*.ipynb", "CHANGELOG.md"]
exclude_patterns = [".*", "build", "**/.ipynb_checkpoints"]

myst_heading_anchors = 4
nb_execution_mode = "off"  # The notebooks are shown with their stored outputs. The tests run them.

html_theme = "furo"
html_title = "podsim"
html_show_copyright = False
html_copy_source = False


def add_toctree(app, name, source):
    """The sidebar follows the links of each index page, so those pages can stay plain Markdown."""
    if name.endswith(("/index", "/gallery")):
        targets = re.findall(r"\]\(([\w./-]+)\.(?:md|ipynb)\)", source[0])
        is_section = name.count("/") > 1
        children = dict.fromkeys(each for each in targets if not (is_section and "/" in each))
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", "", *children, "```"])


def setup(app):
    app.connect("source-read", add_toctree)
    for language in ("csv", "tsv", "hlo", "output"):
        app.add_lexer(language, TextLexer)
