"""Detect a file's image format from its signature."""

import re
from dataclasses import dataclass

from retrieval.decoding.limits import MAX_BYTES, MAX_PIXELS, UnreadableImageError

SNIFF_BYTES = 512
CAMERA_RAW = "a camera RAW file"


@dataclass(frozen=True)
class ImageFormat:
    name: str
    suffixes: str
    signature: bytes
    max_pixels: int = MAX_PIXELS
    max_bytes: int = MAX_BYTES


# The lower limits are for codecs that buffer the full image or the full file.
FORMATS = (
    ImageFormat("JPEG", ".jpg .jpeg .jpe .jfif .mpo", rb"\xff\xd8\xff"),
    ImageFormat("PNG", ".png", rb"\x89PNG\r\n\x1a\n"),
    ImageFormat("TIFF", ".tif .tiff .ptif .btf", rb"II[*+]\x00|MM\x00[*+]"),
    ImageFormat("WebP", ".webp", rb"RIFF....WEBP", 60_000_000, 2**27),
    # AVIF and HEIC share a container; "mif1" is either, and the brands after it decide.
    ImageFormat("AVIF", ".avif", rb"....ftyp(avi[fs]|m[is]f1(....){1,6}avi[fs])", 60_000_000, 2**28),
    ImageFormat("HEIC", ".heic .heif .hif", rb"....ftyp(he[iv][cxms]|m[is]f1)", 210_000_000, 2**28),
    ImageFormat("GIF", ".gif", rb"GIF8[79]a", 100_000_000),
    # "BM" alone also begins some text files, so the header's length is matched too.
    ImageFormat("BMP", ".bmp", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00", 100_000_000),
    ImageFormat(
        "JPEG 2000", ".jp2 .j2k .j2c .jpf .jpx", rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51", 300_000_000, 2**29
    ),
)
IMAGE_SUFFIXES = frozenset(suffix for image_format in FORMATS for suffix in image_format.suffixes.split())

_UNSUPPORTED_SIGNATURES = {
    "a PDF document": rb"%PDF-",
    "an SVG drawing": rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<(!DOCTYPE )?svg",
    "a PostScript file": rb"%!PS|\xc5\xd0\xd3\xc6",
    "a Photoshop document": rb"8BPS",
    "a JPEG XL image": rb"\xff\x0a|\x00\x00\x00\x0cJXL ",
    "a video": rb"....ftyp(isom|mp4|qt  |M4V|3gp)",
    CAMERA_RAW: rb"II\*\x00....CR\x02|....ftypcrx |IIR[OS]|MMOR|IIU\x00|FUJIFILMCCD-RAW|FOVb",
}


def looks_like_image(first_bytes: bytes) -> bool:
    """Return whether `first_bytes`, a file's first `SNIFF_BYTES` bytes, match a supported format."""
    try:
        detect_format(first_bytes)
    except UnreadableImageError:
        return False
    return True


def detect_format(first_bytes: bytes) -> ImageFormat:
    if not first_bytes:
        raise UnreadableImageError("This file is empty.")
    for description, signature in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, first_bytes, re.DOTALL):
            raise build_unsupported_error(description)
    for image_format in FORMATS:
        if re.match(image_format.signature, first_bytes, re.DOTALL):
            return image_format
    raise UnreadableImageError("This file is not an image in a supported format, such as JPEG, PNG or TIFF.")


def build_unsupported_error(description: str) -> UnreadableImageError:
    return UnreadableImageError(
        f"This is {description}, which is not supported: save it as JPEG, PNG or TIFF."
    )
