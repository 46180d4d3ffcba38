"""Read and write originals, renditions and keypoints, through Django's storage."""

import io
import logging
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, BinaryIO, cast

from django.conf import settings
from django.core.files import File
from django.core.files.base import ContentFile
from PIL import Image as Pillow

from motifs.core import image_decoding
from motifs.core.errors import NotFoundError
from motifs.core.storage import storage
from retrieval.decoding import WORKING_SIZE, UnreadableImageError, decode, encode_jpeg, shrink_image
from retrieval.methods import METHODS

if TYPE_CHECKING:
    from motifs.models import StoredFile

RENDITION_SIZES = {"thumbnail": WORKING_SIZE, "page": 1600, "zoom": 4000}

# Larger images are too expensive to decode in a web request, so the import generates their large renditions.
MAX_ON_DEMAND_PIXELS = 60_000_000

# Bounds the memory that one web process spends on making renditions.
_decode_semaphore = threading.BoundedSemaphore(2)
_logger = logging.getLogger(__name__)


def _build_storage_name(prefix: str, sha256: str) -> str:
    return f"{prefix}/{sha256[:2]}/{sha256}"


def get_original_name(sha256: str) -> str:
    return _build_storage_name("originals", sha256)


def get_rendition_name(sha256: str, rendition: str) -> str:
    return _build_storage_name(rendition, sha256) + ".jpg"


def get_keypoints_name(sha256: str, descriptor_key: str) -> str:
    return _build_storage_name(f"keypoints/{descriptor_key}", sha256)


def get_pyramid_path(sha256: str) -> Path:
    """Return a local path even with S3 storage: pyramids are a cache that is read in small ranges."""
    return settings.FILES_DIR / "pyramids" / f"{sha256}.tif"


def read_file(name: str) -> bytes:
    with storage.open(name) as file:
        return file.read()


def read_files(names: Iterable[str]) -> dict[str, bytes]:
    """Return the contents of `names` by name, omitting missing files."""

    def read_if_present(name: str) -> tuple[str, bytes] | None:
        with suppress(FileNotFoundError):
            return name, read_file(name)
        return None

    return dict(filter(None, storage.map(read_if_present, set(names))))


def write_files(contents: Mapping[str, bytes]) -> None:
    list(storage.map(lambda name: write_file(name, contents[name]), contents))


def write_file(name: str, content: bytes) -> None:
    storage.save(name, ContentFile(content))


def write_rendition(sha256: str, rendition: str, image: Pillow.Image) -> bytes:
    jpeg = encode_jpeg(shrink_image(image, RENDITION_SIZES[rendition]))
    write_file(get_rendition_name(sha256, rendition), jpeg)
    return jpeg


def write_original(sha256: str, content: IO[bytes]) -> None:
    storage.save(get_original_name(sha256), File(content))


def open_original(file: StoredFile) -> File:
    try:
        return storage.open(get_original_name(file.sha256))
    except FileNotFoundError as error:
        raise NotFoundError("This image's file is missing: an admin can run `motifs audit`.") from error


def decode_original(file: StoredFile, max_size: int) -> Pillow.Image:
    with open_original(file) as original:
        return image_decoding.decode_file(cast(BinaryIO, original.file), max_size).pixels


def read_rendition(file: StoredFile, rendition: str) -> bytes:
    """Return the JPEG of `rendition`, generated on first use: most images only need a thumbnail."""
    try:
        return read_file(get_rendition_name(file.sha256, rendition))
    except FileNotFoundError:
        with _decode_semaphore:
            image = decode_original(file, RENDITION_SIZES[rendition])
        return write_rendition(file.sha256, rendition, image)


def load_rendition_image(file: StoredFile, rendition: str) -> Pillow.Image:
    return decode(io.BytesIO(read_rendition(file, rendition)), RENDITION_SIZES[rendition]).pixels


def try_load_thumbnail(file: StoredFile) -> Pillow.Image | None:
    """Return the thumbnail, or None if it is unreadable, so that a batch job can continue.

    An audit repairs it.
    """
    try:
        return load_rendition_image(file, "thumbnail")
    except NotFoundError, UnreadableImageError:
        _logger.warning("The thumbnail of file %s cannot be read: run `motifs audit`", file)
        return None


def get_storage_names(sha256: str) -> list[str]:
    return [
        get_original_name(sha256),
        *(get_rendition_name(sha256, rendition) for rendition in RENDITION_SIZES),
        *{get_keypoints_name(sha256, method.descriptor_key) for method in METHODS.values()},
    ]
