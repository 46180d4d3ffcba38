"""Write items: edits, merges, reverts, visibility, images, terms, sets and collections; and export them."""
