"""Render catalogue images for a viewer. Every path to the pixels enforces the collection's resolution cap."""

import threading
from contextlib import nullcontext
from dataclasses import dataclass

from django.urls import reverse

from motifs.access import Viewer
from motifs.core import files, rate_limits
from motifs.models import Image, QueryImage
from motifs.publishing import pyramid_cache
from motifs.search import queries
from retrieval.decoding import encode_jpeg
from retrieval.decoding.sizing import compute_downscaled_size, resample_image
from retrieval.extraction.cropping import crop_image
from retrieval.regions import FULL_IMAGE_BOX, Box

Size = tuple[int, int]

TILE_SIZE = 512
# A crop with more output pixels than this counts as a slow request.
_LARGE_CROP_PIXELS = 3_000_000
# Limits the requests that do or await slow work to fewer than the threads that searches leave for pages.
_slow_request_semaphore = threading.BoundedSemaphore(6)
_large_crop_lock = threading.Lock()


def fit_size(size: Size, max_size: int | None) -> Size:
    """Scale `size` down until neither side exceeds `max_size`.

    `compute_downscaled_size` lets an elongated image exceed it, which a resolution cap must not.
    """
    scale = min(1, max_size / max(size)) if max_size else 1
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


@dataclass(frozen=True)
class CappedImage:
    image: Image
    # The longest side that the viewer may receive, in pixels, or None if there is no cap.
    max_size: int | None

    @property
    def size(self) -> Size:
        return fit_size(self._original_size, self.max_size)

    @property
    def service_url(self) -> str:
        return reverse("iiif-image", args=[self.image.pk])

    @property
    def _original_size(self) -> Size:
        return self.image.file.width, self.image.file.height

    def _get_stored_size(self, rendition: str) -> Size:
        return compute_downscaled_size(self._original_size, files.RENDITION_SIZES[rendition])

    def get_rendition_size(self, rendition: str) -> Size:
        stored_size = self._get_stored_size(rendition)
        return self.size if self.max_size and max(stored_size) > self.max_size else stored_size

    def read_rendition(self, rendition: str) -> bytes:
        if (size := self.get_rendition_size(rendition)) == self._get_stored_size(rendition):
            return files.read_rendition(self.image.file, rendition)
        return self.render_region(FULL_IMAGE_BOX, size)

    def render_region(self, box: Box, size: Size, degrees: int = 0) -> bytes:
        """Return a JPEG of `box` (in fractions), resized to `size` and rotated by `degrees`.

        The caller must keep `size` within the dimensions of `box` at `self.size`.
        """
        # libvips is slow to load, and most processes never need it.
        from retrieval.decoding import pyramids

        file, (left, top, right, bottom) = self.image.file, box
        for rendition in ("thumbnail", "page"):
            width, height = self._get_stored_size(rendition)
            if size[0] <= (right - left) * width + 1 and size[1] <= (bottom - top) * height + 1:
                return pyramids.render_jpeg_region(files.read_rendition(file, rendition), box, size, degrees)
        path, is_large = pyramid_cache.find_pyramid(file), size[0] * size[1] > _LARGE_CROP_PIXELS
        semaphore_guard = rate_limits.acquire_semaphore(
            _slow_request_semaphore, "Large images are being prepared: try again in a moment."
        )
        with semaphore_guard if is_large or not path else nullcontext():
            path = path or pyramid_cache.get_or_create_pyramid(file)
            with _large_crop_lock if is_large else nullcontext():
                return pyramids.render_pyramid_region(path, box, size, degrees)


def get_capped_image(viewer: Viewer, image: Image) -> CappedImage:
    """Apply the resolution cap of `viewer`. `image` must already have passed an access check."""
    return CappedImage(image, None if viewer.is_staff else image.item.collection.max_public_image_size)


def render_query_image_jpeg(viewer: Viewer, query_image: QueryImage, full_image: bool) -> bytes:
    """Return `query_image` as a JPEG, cropped to its box unless `full_image`. A catalogue image is capped."""
    box = None if full_image else query_image.box
    if query_image.photo and not box:
        return queries.read_photo_bytes(query_image)
    image = queries.load_full_image(query_image)
    if query_image.image:
        image = resample_image(
            image, fit_size(image.size, get_capped_image(viewer, query_image.image).max_size)
        )
    return encode_jpeg(crop_image(image, box) if box else image)
