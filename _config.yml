title: Learning invariant predictors
author: The invlab authors
copyright: "2027"

exclude_patterns: [.git, .venv]

# The extension invlab.publish.extension executes the chapters, with papermill.
execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

latex:
  use_jupyterbook_latex: false

sphinx:
  config:
    # Listed in full, to leave out Jupyter Book's Thebe, whose script throws on every page.
    extensions:
      - invlab.publish.extension
      - jupyter_book
      - myst_nb
      - sphinx_book_theme
      - sphinx_comments # Unused, but Jupyter Book configures it.
      - sphinx_copybutton
      - sphinx_design
      - sphinx_exercise
      - sphinx_external_toc
      - sphinx_proof
      - sphinx_togglebutton
      - sphinx-mathjax-offline
      - sphinxcontrib.bibtex
    language: en
    include_patterns: [book/*.md, notebooks/*.py]
    # The extension puts the executed notebook in place of the text of notebooks/NAME.py.
    nb_custom_formats:
      .py: myst_nb.core.read.standard_nb_read
    nb_render_markdown_format: myst
    nb_code_prompt_show: Show code
    nb_code_prompt_hide: Hide code
    myst_heading_anchors: 3
    default_role: literal
    autodoc_member_order: bysource
    autodoc_typehints: none
    autodoc_default_options:
      undoc-members: true
      inherited-members: Method, Problem # What these two give is described once, under them.
    autodoc_preserve_defaults: true
    autodoc_inherit_docstrings: false
    napoleon_use_rtype: false
    napoleon_use_ivar: true
    toc_object_entries_show_parents: hide
    add_module_names: false
    bibtex_bibfiles: [book/references.bib]
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    html_static_path: [book/_static]
    html_css_files: [invlab.css]
    html_sidebars: # The source listings are many, and the book's contents are slow to draw.
      _modules/**: [navbar-logo.html, search-button-field.html]
    html_copy_source: false
    html_show_copyright: false
    html_theme_options:
      navbar_persistent: [] # Otherwise there are two search boxes, and the phone menu stays shut.
      home_page_in_toc: true
      use_fullscreen_button: false
      use_download_button: false
      search_bar_text: Search this book
