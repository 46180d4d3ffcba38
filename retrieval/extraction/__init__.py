"""Feature extraction: compute a descriptor and keypoints for an image."""
