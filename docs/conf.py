from importlib.metadata import version as installed

project = "glmsplines"
copyright = "the glmsplines developers"
release = installed(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
html_theme = "furo"
exclude_patterns = ["_build"]
autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
html_static_path = ["_static"]
html_css_files = ["wide.css"]
