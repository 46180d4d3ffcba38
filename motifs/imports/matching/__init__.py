"""Match the rows of a metadata file to image files and to a collection's existing items."""
