"""Views for the review queues and the collection map."""
