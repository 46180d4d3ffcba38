import posixpath
from collections.abc import Iterable
from operator import attrgetter

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex, HashIndex
from django.db import connection, models
from django.db.models import Q
from django.db.models.functions import Lower
from django.urls import reverse
from django.utils.functional import cached_property

from motifs.fields import vocabulary
from motifs.fields.rights import RightsStatement, parse_rights_statement
from motifs.fields.text import sanitize_http_url


class ObjectNumber(models.Func):
    """An identifier without its part suffix: 2024.7 for 2024.7.a, and T.12-1990 for T.12A-1990."""

    template = r"regexp_replace(%(expressions)s, '([./]\d+)[. ]?[A-Za-z](?:[-,][A-Za-z])?(-\d{4})?$', '\1\2')"
    output_field = models.TextField()


class Collection(models.Model):
    name = models.CharField(max_length=200, unique=True)
    is_public = models.BooleanField(default=False)
    is_generated = models.BooleanField(default=False)
    introduction = models.TextField(blank=True)
    max_public_image_size = models.PositiveIntegerField(
        null=True,
        blank=True,
        help_text="The maximum width and height, in pixels, of images served to visitors.",
    )
    added_extra_fields = models.JSONField(
        default=list, blank=True, help_text="Shown in every item's form, even if no item has a value."
    )
    public_extra_fields = models.JSONField(default=list, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


def _to_stored_name(name: str) -> str:
    return vocabulary.normalize_whitespace(name)[: vocabulary.MAX_NAME_LENGTH].rstrip()


class TermManager(models.Manager["Term"]):
    def find_ids(self, kind: str, names: Iterable[str]) -> dict[str, int]:
        """Map each of `names` that exists to its term id, ignoring letter case and whitespace."""
        if not (requested_names := list(set(names))):
            return {}
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT requested, id FROM unnest(%s::text[], %s::text[]) names (requested, stored) "
                "JOIN motifs_term ON kind = %s AND lower(name) = lower(stored)",
                [requested_names, list(map(_to_stored_name, requested_names)), str(kind)],
            )
            return dict(cursor.fetchall())

    def find_by_name(self, kind: str, name: str) -> Term | None:
        return self.filter(pk__in=self.find_ids(kind, [name]).values()).first()

    def get_or_create_ids(self, kind: str, names: Iterable[str]) -> dict[str, int]:
        requested_names = dict.fromkeys(names)
        term_ids = self.find_ids(kind, requested_names)
        # Concurrent writers must lock in the same order. The sort is stable, so the first spelling wins.
        missing = sorted(
            (name for name in requested_names if name not in term_ids), key=vocabulary.normalize_term
        )
        self.bulk_create(
            [Term(kind=kind, name=_to_stored_name(name)) for name in missing], ignore_conflicts=True
        )
        return term_ids | self.find_ids(kind, missing)


class Term(models.Model):
    """A controlled vocabulary term. The id of a style term is its class label in the classifier."""

    class Kind(models.TextChoices):
        STYLE = "style"
        MOTIF = "motif"
        TECHNIQUE = "technique"
        MATERIAL = "material"
        REGION = "region"
        OBJECT_TYPE = "object_type", "Object type"
        CULTURE = "culture"

    kind = models.CharField(max_length=20, choices=Kind)
    name = models.CharField(max_length=vocabulary.MAX_NAME_LENGTH)
    synonyms = models.TextField(
        blank=True, help_text="Alternative names for text search, separated by semicolons."
    )
    authority = models.URLField(max_length=500, blank=True, help_text="The term's URL in a thesaurus.")

    objects = TermManager()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint("kind", Lower("name"), name="term_name_once")]

    def __str__(self) -> str:
        return self.name


class Item(models.Model):
    """A catalogue item, with any number of images."""

    class Availability(models.IntegerChoices):
        AVAILABLE = 0
        SOLD_OUT = 1
        NO_IMAGE = 2

    class HiddenReason(models.TextChoices):
        CURATOR = "curator"
        # Its row in the import source is withheld.
        SOURCE_ROW = "source_row"
        # Its row is no longer in the import source.
        MISSING = "missing"
        # An import found that one of its images may be a copy of a hidden image.
        POSSIBLE_COPY = "possible_copy"
        # It received images from a hidden item, by a merge or a move.
        MERGE = "merge"

    # The field values of a public item. `motifs.access` filters by them.
    PUBLIC_VALUES = {"collection__is_public": True, "is_hidden": False, "is_draft": False}
    HAS_IMAGE = Q(availability__lt=Availability.NO_IMAGE)

    collection = models.ForeignKey(Collection, models.CASCADE, related_name="items")
    key = models.TextField(help_text="Identifies the item across imports.")
    group = models.TextField(blank=True, help_text="Shared by linked items, such as colourways of one SKU.")

    identifier = models.TextField(blank=True)
    title = models.TextField(blank=True)
    description = models.TextField(blank=True)
    style = models.ForeignKey(Term, models.PROTECT, null=True, blank=True, related_name="styled_items")
    confirmed_style = models.ForeignKey(
        Term,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
        help_text="The style that a curator confirmed in review; it is not flagged again.",
    )
    object_type = models.TextField(blank=True)
    technique = models.TextField(blank=True)
    material = models.TextField(blank=True)
    region = models.TextField(blank=True)
    culture = models.TextField(blank=True)
    maker = models.TextField(blank=True)
    date = models.TextField(blank=True)
    year_from = models.IntegerField(null=True, blank=True)
    year_to = models.IntegerField(null=True, blank=True)
    dimensions = models.TextField(blank=True)
    credit = models.TextField(blank=True)
    rights = models.TextField(blank=True)
    notice = models.TextField(blank=True, help_text="A notice from the item's source community.")
    notice_link = models.TextField(blank=True)
    link = models.TextField(blank=True)
    price = models.DecimalField(max_digits=24, decimal_places=3, null=True, blank=True)
    former_price = models.DecimalField(max_digits=24, decimal_places=3, null=True, blank=True)
    currency = models.TextField(blank=True)
    stock = models.IntegerField(null=True, blank=True)
    extra = models.JSONField(default=dict, blank=True)

    hidden_reason = models.TextField(
        choices=HiddenReason,
        blank=True,
        help_text="Empty unless the item is hidden. `motifs.catalogue.visibility` has the rules.",
    )
    # For queries, the `item_listing` index and the facet-count trigger. Django ignores assignments to it.
    is_hidden = models.GeneratedField(
        expression=~Q(hidden_reason=""), output_field=models.BooleanField(), db_persist=True
    )
    is_draft = models.BooleanField(default=False)
    is_deleted = models.BooleanField(default=False, help_text="The item is in the trash and can be restored.")
    merged_into = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="merged_items",
        db_index=False,
        help_text="The merge target. A merged item is in the trash.",
    )
    imported_values = models.JSONField(
        default=dict, help_text="The last imported values. A difference is a curator's edit."
    )
    has_metadata_row = models.BooleanField(default=False, help_text="The item has a row in a metadata file.")
    created_at = models.DateTimeField(auto_now_add=True)

    # Denormalised fields, refreshed with the item's search document.
    facets = ArrayField(models.IntegerField(), default=list)
    availability = models.SmallIntegerField(
        choices=Availability, default=Availability.NO_IMAGE, help_text="The default sort key in browsing."
    )

    class Meta:
        constraints = [models.UniqueConstraint("collection", "key", name="item_key_once")]
        indexes = [
            # A covering index: browsing and counting need not read the table's wide rows.
            models.Index(
                fields=["availability", "id"],
                include=[
                    "collection",
                    "style",
                    "is_hidden",
                    "is_draft",
                    "year_from",
                    "year_to",
                    "price",
                    "facets",
                ],
                condition=Q(is_deleted=False),
                name="item_listing",
            ),
            GinIndex(fields=["facets"], fastupdate=False, name="item_facets"),
            models.Index(fields=["id"], condition=Q(is_draft=True), name="item_drafts"),
            models.Index(fields=["id"], condition=Q(is_deleted=True), name="item_bin"),
            models.Index(fields=["merged_into"], condition=Q(merged_into__isnull=False), name="item_merged"),
            HashIndex(fields=["group"], condition=~Q(group=""), name="item_group"),
            HashIndex(fields=["identifier"], condition=~Q(identifier=""), name="item_identifier"),
            HashIndex(ObjectNumber("identifier"), condition=~Q(identifier=""), name="item_object_number"),
        ]

    def __str__(self) -> str:
        return self.title or self.identifier or posixpath.splitext(posixpath.basename(self.key))[0]

    def get_absolute_url(self) -> str:
        return reverse("item", args=[self.pk])

    # Prefetching into a list is much faster than into a related manager.
    @cached_property
    def motif_list(self) -> list[ItemMotif]:
        return list(self.motifs.select_related("term"))

    @cached_property
    def image_list(self) -> list[Image]:
        return list(self.images.select_related("file"))

    @property
    def is_private(self) -> bool:
        return any(
            attrgetter(name.replace("__", "."))(self) != value for name, value in self.PUBLIC_VALUES.items()
        )

    @property
    def link_url(self) -> str:
        return sanitize_http_url(self.link)

    @property
    def notice_url(self) -> str:
        return sanitize_http_url(self.notice_link)

    @property
    def rights_statement(self) -> RightsStatement | None:
        return parse_rights_statement(self.rights)


class ItemRedirect(models.Model):
    """Redirects the id and identifier of a merged item after it is purged from the trash."""

    id = models.BigIntegerField(primary_key=True)
    identifier = models.TextField(blank=True)
    merged_into = models.ForeignKey(Item, models.CASCADE, related_name="redirects")

    class Meta:
        indexes = [HashIndex(fields=["identifier"], name="former_record_identifier")]

    def __str__(self) -> str:
        return f"Item {self.pk}, merged into {self.merged_into_id}"


class ItemMotif(models.Model):
    """A motif of an item. With a `note`, or a `box` on one of the item's images, it is an annotation."""

    item = models.ForeignKey(Item, models.CASCADE, related_name="motifs")
    term = models.ForeignKey(Term, models.PROTECT, related_name="item_motifs")
    image = models.ForeignKey("Image", models.SET_NULL, null=True, blank=True, related_name="+")
    box = models.JSONField(null=True, blank=True)
    note = models.TextField(blank=True)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return str(self.term)

    @property
    def box_percentages(self) -> dict[str, float]:
        """The edges of `box` by form field name, in per cent."""
        return {
            name: 100 * edge
            for name, edge in zip(("left", "top", "right", "bottom"), self.box or (), strict=False)
        }

    @property
    def view_box(self) -> str:
        """`box` as an SVG viewBox, in image pixels."""
        assert self.box
        assert self.image
        left, top, right, bottom = self.box
        width, height = self.image.file.width, self.image.file.height
        values = left * width, top * height, (right - left) * width, (bottom - top) * height
        return " ".join(f"{value:.1f}" for value in values)


def get_full_image_box() -> list[float]:
    return [0, 0, 1, 1]


class StoredFile(models.Model):
    """An original file, stored unmodified under its SHA-256 hash. Several images may share one."""

    sha256 = models.CharField(max_length=64, unique=True)
    size = models.BigIntegerField()
    format = models.CharField(max_length=20)
    width = models.IntegerField()
    height = models.IntegerField()
    palette = models.JSONField(default=list, help_text="(colour, fraction) pairs, largest fraction first.")
    roi = models.JSONField(
        default=get_full_image_box, help_text="The region of interest for feature extraction, in [0, 1]."
    )

    def __str__(self) -> str:
        return self.sha256


class Image(models.Model):
    item = models.ForeignKey(Item, models.CASCADE, related_name="images", db_index=False)
    file = models.ForeignKey(StoredFile, models.PROTECT, related_name="images")
    name = models.TextField(help_text="The path relative to the import source.")
    position = models.IntegerField(default=0)
    caption = models.TextField(blank=True)
    location = models.TextField(blank=True, help_text="The path or URL that the import read.")
    fingerprint = models.TextField(blank=True, help_text="Lets the next import skip an unchanged file.")

    class Meta:
        ordering = ["position", "pk"]
        indexes = [
            # A covering index: a filtered search finds its items' images without reading the table.
            models.Index(fields=["item"], include=["id"], name="image_by_item"),
            HashIndex(fields=["location"], condition=~Q(location=""), name="image_location"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def thumbnail_url(self) -> str:
        return reverse("rendition", args=[self.pk, "thumbnail"])

    @property
    def page_url(self) -> str:
        return reverse("rendition", args=[self.pk, "page"])

    @property
    def zoom_url(self) -> str:
        return reverse("rendition", args=[self.pk, "zoom"])
