"""Sphinx's settings. The source folder is the repository, so that docs/ and notebooks/ can link."""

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


def setup(app):
    from pygments.lexers.special import TextLexer

    for language in ("csv", "tsv", "hlo", "output"):
        app.add_lexer(language, TextLexer)
