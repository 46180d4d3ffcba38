"""Downscale images, and encode the results as JPEG."""

import io

from PIL import Image

Box = tuple[float, float, float, float]

WORKING_SIZE = 448
# An image more elongated than this, such as a border, keeps a short edge of `max_size` / this ratio.
_MAX_NORMAL_ASPECT_RATIO = 4
# The long edge of such an image is at most this multiple of `max_size`.
_MAX_LONG_EDGE_FACTOR = 8


def compute_downscaled_size(size: tuple[int, int], max_size: int) -> tuple[int, int]:
    short_edge, long_edge = sorted(size)
    elongated_scale = min(
        max_size // _MAX_NORMAL_ASPECT_RATIO / short_edge, max_size * _MAX_LONG_EDGE_FACTOR / long_edge
    )
    scale = min(1, max(max_size / long_edge, elongated_scale))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def shrink_image(image: Image.Image, max_size: int) -> Image.Image:
    """Downscale the longest edge of `image` to `max_size`; an elongated image stays longer. Never upscale."""
    return resample_image(image, compute_downscaled_size(image.size, max_size))


def resample_image(image: Image.Image, size: tuple[int, int], box: Box | None = None) -> Image.Image:
    if image.size == size:
        return image
    return image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3)


def encode_jpeg(image: Image.Image) -> bytes:
    """Encode `image` as JPEG, without any of the source's metadata."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
