"""Translations of the visitors' pages. `python -m motifs.locale.catalogues` updates and compiles them."""
