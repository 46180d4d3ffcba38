"""Publishing: resized images and tiles, IIIF, item comparison, permalinks and citations."""
