"""The manual as a site that needs no network: `make docs`."""

from spinplan import __version__

project = "spinplan"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]

# Links name sections as they do on a code host.
myst_heading_anchors = 4
# Docstrings put code between single backticks.
default_role = "literal"
# They also write a magnitude between bars, which would be a substitution.
rst_prolog = r".. |S0| replace:: \|S0\|"
napoleon_use_ivar = True
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
python_maximum_signature_line_length = 120
toc_object_entries_show_parents = "hide"

html_theme_options = {"page_width": "1200px"}
html_show_copyright = False
html_copy_source = False
