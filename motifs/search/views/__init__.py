"""Pages that start, show, refine, explain and save searches."""
