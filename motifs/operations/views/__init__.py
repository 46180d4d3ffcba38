"""The admin's pages for site status and retrieval methods."""
