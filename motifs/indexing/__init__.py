"""Extract features from stored images, and maintain the search indexes."""
