"""The worker side of an import: claim entries, fetch and store files, and add images to items."""
