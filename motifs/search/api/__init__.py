"""API operations for searches and saliency maps."""
