"""Views for IIIF, item comparison and sitemaps."""
