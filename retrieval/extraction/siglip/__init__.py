"""SigLIP 2 embeds images and multilingual text in one space, which both image and text queries search."""

CHECKPOINT = "google/siglip2-base-patch16-224"
# Increment this when a change to the export alters the embeddings.
REVISION = 2
DIMENSIONS = 768
INPUT_SIZE = 224
MAX_TOKENS = 64
