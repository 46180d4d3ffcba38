"""Evaluate the site's ranking on a directory with one subdirectory per class."""
