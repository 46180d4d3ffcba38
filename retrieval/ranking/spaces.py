"""The default method's embedding spaces."""

# One row for each image. Ranks similar items.
STYLE = "style"
# One row for each window. Retrieves motifs and close-ups.
DETAIL = "detail"
# One row for each image: texture columns, then colour columns. Used for instance matching.
IDENTITY = "identity"
# One row for each image, with no fitted projection. Detects out-of-domain queries.
SUBJECT = "subject"
