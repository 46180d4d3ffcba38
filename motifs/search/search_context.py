"""The index, filters and vector store of one search."""

from motifs.access import Viewer
from motifs.browse import filtering
from motifs.indexing import indexes, siglip_embeddings
from motifs.models import Index
from motifs.search.vector_store import PgvectorStore
from retrieval.methods import METHODS


def supports_text_queries() -> bool:
    return siglip_embeddings.is_ready() and METHODS[indexes.get_active_index().method].supports_text_queries


class SearchContext:
    """The state of one search. Every step uses `index`, even if a refit activates another concurrently."""

    def __init__(
        self, viewer: Viewer, filter_params: filtering.FilterParams = (), index: Index | None = None
    ) -> None:
        index = index or indexes.get_active_index()
        text_query = dict(filter_params).get(filtering.DESCRIPTION_PARAM)
        self.text_vector = (
            siglip_embeddings.request_text_embedding(text_query)
            if text_query and supports_text_queries()
            else None
        )
        active_filters = filtering.FilterSet(
            viewer, filter_params, description_as_text=self.text_vector is None
        )
        self.viewer, self.filter_params, self.index = viewer, active_filters.params, index
        self.method = METHODS[index.method]
        self.fitted = indexes.get_fitted_model(index)
        self.store = PgvectorStore(index, self.fitted, active_filters)

    def build_store_without_text(self) -> PgvectorStore | None:
        """Return a store without the text query's filter, or None if `store` has no such filter."""
        other_params = [param for param in self.filter_params if param[0] != filtering.DESCRIPTION_PARAM]
        if self.text_vector is not None or len(other_params) == len(self.filter_params):
            return None
        return SearchContext(self.viewer, other_params, self.index).store
