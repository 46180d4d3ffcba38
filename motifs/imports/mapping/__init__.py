"""Map the columns of a metadata file to item fields, and parse their values."""
