"""Parse metadata files (CSV, XLSX, JSON, XML feeds, IIIF and Omeka S) into a `Table`."""
