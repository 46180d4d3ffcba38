"""The readers' return type, and its conversion to upright sRGB without transparency.

A `Raster` is downscaled before orientation and colour conversion, which keeps both cheap.
"""

import io
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, product

from PIL import Image, ImageChops, ImageCms, ImageStat

_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_AXIS_SWAPPING_ORIENTATIONS = (5, 6, 7, 8)

LIGHT_BACKGROUND = (255, 255, 255)
DARK_BACKGROUND = (48, 48, 48)
_DARK_BACKGROUND_THRESHOLD = 0.8


@dataclass(frozen=True)
class Raster:
    colour: Image.Image  # Mode L, RGB, CMYK or LAB, in the file's own colour space.
    alpha: Image.Image | None
    profile: bytes | None
    orientation: int
    original_size: tuple[int, int]

    def to_upright_srgb(self) -> Image.Image:
        image = convert_to_srgb(self.colour, self.profile)
        if self.alpha is not None:
            image = composite_on_background(image, self.alpha)
        if self.orientation in _TRANSPOSE_BY_ORIENTATION:
            image = image.transpose(_TRANSPOSE_BY_ORIENTATION[self.orientation])
        image.info = {}
        return image

    def get_upright_original_size(self) -> tuple[int, int]:
        width, height = self.original_size
        return (height, width) if self.orientation in _AXIS_SWAPPING_ORIENTATIONS else (width, height)


def convert_to_srgb(colour: Image.Image, profile: bytes | None) -> Image.Image:
    """Return a new sRGB image that holds no reference to the source file of `colour`."""
    if colour.mode == "LAB":  # Lab is device-independent, so it needs no profile.
        return colour.convert("RGB")
    transform = build_srgb_transform(profile, colour.mode) if profile else None
    return transform.apply(colour) if transform else colour.convert("RGB")


def composite_on_background(image: Image.Image, alpha: Image.Image) -> Image.Image:
    return Image.composite(image, Image.new("RGB", image.size, choose_background(image, alpha)), alpha)


def choose_background(image: Image.Image, alpha: Image.Image) -> tuple[int, int, int]:
    """Return white, or dark grey if the mean luminance of the opaque pixels is too high to show on white."""
    alpha_sum = ImageStat.Stat(alpha).sum[0]
    luminance_sum = ImageStat.Stat(ImageChops.multiply(image.convert("L"), alpha)).sum[0]
    return DARK_BACKGROUND if luminance_sum > _DARK_BACKGROUND_THRESHOLD * alpha_sum else LIGHT_BACKGROUND


@lru_cache(maxsize=8)
def build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None if `profile` is invalid, does not match `mode`, or is equivalent to sRGB."""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            ImageCms.Flags.BLACKPOINTCOMPENSATION,
        )
    except ImageCms.PyCMSError:
        return None
    return None if mode == "RGB" and _is_identity_transform(transform) else transform


def _is_identity_transform(transform: ImageCms.ImageCmsTransform) -> bool:
    samples = bytes(chain.from_iterable(product((0, 12, 40, 100, 180, 255), repeat=3)))
    converted = transform.apply(Image.frombytes("RGB", (len(samples) // 3, 1), samples)).tobytes()
    return all(abs(before - after) <= 1 for before, after in zip(samples, converted, strict=True))
