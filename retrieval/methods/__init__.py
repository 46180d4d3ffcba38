"""The registry of retrieval methods."""

from retrieval.methods import bandelet, colour_lbp, ikat, inception
from retrieval.methods.base import RetrievalMethod
from retrieval.methods.default import DEFAULT_METHOD

PUBLISHED_METHODS = (*inception.METHODS, *colour_lbp.METHODS, *ikat.METHODS, *bandelet.METHODS)
METHODS: dict[str, RetrievalMethod] = {method.name: method for method in (DEFAULT_METHOD, *PUBLISHED_METHODS)}
