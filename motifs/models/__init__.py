"""Django models, re-exported from one module for each feature."""

from motifs.models import lookups  # noqa: F401
from motifs.models.accounts import ApiToken, User
from motifs.models.catalogue import Collection, Image, Item, ItemMotif, ItemRedirect, StoredFile, Term
from motifs.models.collection_maps import CollectionMap, SpriteSheet
from motifs.models.history import ChangeSet, Revision
from motifs.models.imports import ImportEntry, ImportJob
from motifs.models.indexes import Descriptor, Embedding, Evaluation, Index, PendingStage, SiglipState, Stage
from motifs.models.jobs import JobAttempt, JobName
from motifs.models.reviews import DuplicatePair, LabelCheck
from motifs.models.searches import QueryImage, SaliencyMap, SearchRound, SearchSession
from motifs.models.sets import ItemSet, SetEntry
from motifs.models.shop import AnalyticsCounter, Feed, Site
from motifs.models.text_search import FacetCount, SearchText, SpellingStem

__all__ = [
    "AnalyticsCounter",
    "ApiToken",
    "ChangeSet",
    "Collection",
    "CollectionMap",
    "Descriptor",
    "DuplicatePair",
    "Embedding",
    "Evaluation",
    "FacetCount",
    "Feed",
    "Image",
    "ImportEntry",
    "ImportJob",
    "Index",
    "Item",
    "ItemMotif",
    "ItemRedirect",
    "ItemSet",
    "JobAttempt",
    "JobName",
    "LabelCheck",
    "PendingStage",
    "QueryImage",
    "Revision",
    "SaliencyMap",
    "SearchRound",
    "SearchSession",
    "SearchText",
    "SetEntry",
    "SiglipState",
    "Site",
    "SpellingStem",
    "SpriteSheet",
    "Stage",
    "StoredFile",
    "Term",
    "User",
]
