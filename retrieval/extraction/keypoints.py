"""Compact local features: RootSIFT projected onto a low-frequency basis, and a thumbnail for verification."""

import io
import itertools
import struct
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retrieval.extraction import masks
from retrieval.extraction.cropping import Crop, crop_image
from retrieval.regions import Box, compute_box_area, map_box_to_image, to_pixel_box
from retrieval.vectors import Complex64Array, Float32Array, l2_normalize

DESCRIPTOR_LENGTH = 64
# A query photo often shows part of a cloth, so it needs fewer pixels and keypoints for the same detail.
CATALOGUE_IMAGE_SIZE, CATALOGUE_MAX_KEYPOINTS = 256, 560
QUERY_IMAGE_SIZE, QUERY_MAX_KEYPOINTS = 184, 300
RECTIFIED_IMAGE_SIZE, RECTIFIED_MAX_KEYPOINTS = 224, 380
# Seen from standing height, a cloth on the floor is foreshortened by half, and narrower at its far edge.
_FLOOR_STRETCH, _FLOOR_NARROWING = 2, 0.13
_MIN_FLOOR_ASPECT = 1.1
THUMBNAIL_SIZE = 128

_QUANTISATION_SCALE = 220
_HEADER = struct.Struct("<HHH4e")
_KEYPOINT_DTYPE = np.dtype([("frame", "<f2", 4), ("code", "i1", DESCRIPTOR_LENGTH)])


def _build_cosine_basis() -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return a cosine basis (128, DESCRIPTOR_LENGTH) for SIFT's 4 x 4 x 8 histogram, and two sign vectors.

    Multiplying a projected descriptor by the first mirrors it, and by the second inverts its intensity.
    """
    cells = [np.cos(np.pi * wave * (np.arange(4) + 0.5) / 4) for wave in range(4)]
    angles = np.arange(8) * np.pi / 4
    bins = [(wave, 1, np.cos(wave * angles)) for wave in range(5)]
    bins += [(wave, -1, np.sin(wave * angles)) for wave in range(1, 4)]
    terms = sorted(
        itertools.product(range(4), range(4), bins), key=lambda term: term[0] + term[1] + term[2][0]
    )[1 : DESCRIPTOR_LENGTH + 1]
    basis = [np.einsum("r,c,b->rcb", cells[row], cells[col], wave[2]).ravel() for row, col, wave in terms]
    mirror = [(-1) ** row * wave[1] for row, _, wave in terms]
    invert = [(-1) ** (row + column) for row, column, _ in terms]
    return (
        l2_normalize(np.array(basis, np.float32)).T,
        np.array(mirror, np.float32),
        np.array(invert, np.float32),
    )


_BASIS, _MIRROR_SIGNS, _INVERT_SIGNS = _build_cosine_basis()


@dataclass(frozen=True)
class Keypoints:
    """`positions` (n,) are complex pixel coordinates, x + iy. `poses` (n,) are size * exp(i * angle).

    `descriptors` has shape (n, DESCRIPTOR_LENGTH).
    """

    width: int
    height: int
    # The region of the image that `width` and `height` span.
    box: Box
    positions: Complex64Array
    poses: Complex64Array
    descriptors: Float32Array
    jpeg: bytes
    is_mirrored: bool = False
    is_inverted: bool = False

    def __len__(self) -> int:
        return len(self.positions)

    def to_mirrored(self) -> Self:
        """Return the keypoints of the horizontally flipped image, without running the detector."""
        return replace(
            self,
            positions=self.width - self.positions.conj(),
            poses=-self.poses.conj(),
            descriptors=self.descriptors * _MIRROR_SIGNS,
            is_mirrored=not self.is_mirrored,
        )

    def to_inverted(self) -> Self:
        """Return the keypoints of the intensity-inverted image, without running the detector."""
        descriptors = self.descriptors * _INVERT_SIGNS
        return replace(self, poses=-self.poses, descriptors=descriptors, is_inverted=not self.is_inverted)

    def decode_thumbnail(self) -> NDArray[np.uint8]:
        pixels = np.asarray(cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB), np.uint8)
        return pixels[:, ::-1].copy() if self.is_mirrored else pixels

    def to_bytes(self) -> bytes:
        points = np.empty(len(self), _KEYPOINT_DTYPE)
        points["frame"] = np.column_stack([self.positions, self.poses]).view(np.float32)
        points["code"] = (self.descriptors * _QUANTISATION_SCALE).round().clip(-127, 127)
        return _HEADER.pack(self.width, self.height, len(self), *self.box) + points.tobytes() + self.jpeg

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        width, height, count, *box = _HEADER.unpack_from(data)
        points = np.frombuffer(data, _KEYPOINT_DTYPE, count, _HEADER.size)
        frames = points["frame"].astype(np.float32).view(np.complex64)
        positions, poses = frames[:, 0], frames[:, 1]
        descriptors = points["code"] * np.float32(1 / _QUANTISATION_SCALE)
        return cls(width, height, box, positions, poses, descriptors, data[_HEADER.size + points.nbytes :])


def is_complete(data: bytes) -> bool:
    """Return False if the serialised keypoints in `data` are empty or truncated."""
    if len(data) < _HEADER.size:
        return False
    thumbnail = data[_HEADER.size + _HEADER.unpack_from(data)[2] * _KEYPOINT_DTYPE.itemsize :]
    return thumbnail.endswith(b"\xff\xd9")


def detect_keypoints(thumbnail: Image.Image, box: Box) -> Keypoints:
    """Detect a catalogue image's keypoints within `box`, which comes from `compute_detection_box`."""
    return _run_sift(
        _resize_to_area(crop_image(thumbnail, box), CATALOGUE_IMAGE_SIZE), box, CATALOGUE_MAX_KEYPOINTS
    )


def compute_detection_box(crop: Crop, mask: Float32Array) -> Box:
    """Return the region of the full image in which keypoints are detected."""
    return map_box_to_image(masks.compute_bounding_box(mask), crop.box)


def detect_query_keypoints(crop: Crop, mask: Float32Array) -> Keypoints:
    region, box = _crop_to_mask(crop, mask)
    return _run_sift(_resize_to_area(region, QUERY_IMAGE_SIZE), box, QUERY_MAX_KEYPOINTS)


def needs_rectification(crop: Crop) -> bool:
    """Return whether the shape of `crop` suggests a foreshortened cloth on a floor."""
    height, width = crop.pixels.shape[:2]
    return compute_box_area(crop.box) < 1 and width > _MIN_FLOOR_ASPECT * height


def detect_rectified_keypoints(crop: Crop, mask: Float32Array) -> Keypoints:
    """Rectify a cloth on a floor or a bed, whose perspective is too steep for SIFT, and detect keypoints."""
    region, box = _crop_to_mask(crop, mask)
    stretched = _resize_to_area(region, RECTIFIED_IMAGE_SIZE, _FLOOR_STRETCH)
    width, height = stretched.size
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    narrowing = np.array([(1, 0), (-1, 0), (0, 0), (0, 0)], np.float32) * _FLOOR_NARROWING * width
    transform = cv2.getPerspectiveTransform(corners + narrowing, corners)
    rectified = cv2.warpPerspective(np.asarray(stretched), transform, stretched.size)
    return _run_sift(Image.fromarray(rectified), box, RECTIFIED_MAX_KEYPOINTS)


def _crop_to_mask(crop: Crop, mask: Float32Array) -> tuple[Image.Image, Box]:
    box, image = masks.compute_bounding_box(mask), Image.fromarray(crop.pixels)
    return image.crop(to_pixel_box(box, *image.size)), map_box_to_image(box, crop.box)


def _run_sift(image: Image.Image, box: Box, limit: int) -> Keypoints:
    sift = cv2.SIFT.create(limit, nOctaveLayers=2, contrastThreshold=0.008, sigma=1.3)
    points, histograms = sift.detectAndCompute(np.asarray(image.convert("L")), None)
    frames = np.array([(*point.pt, point.size, point.angle) for point in points[:limit]], np.float32)
    x, y, size, angle = frames.reshape(-1, 4).T
    poses = (size * np.exp(1j * np.radians(angle))).astype(np.complex64)
    root_sift = np.sqrt(np.array(histograms[:limit] if points else [], np.float32).reshape(-1, 128))
    jpeg = io.BytesIO()
    _resize_to_area(image, THUMBNAIL_SIZE).save(jpeg, "JPEG", quality=70, optimize=True, comment=b"")
    return Keypoints(*image.size, box, x + 1j * y, poses, l2_normalize(root_sift @ _BASIS), jpeg.getvalue())


def _resize_to_area(image: Image.Image, size: int, stretch: float = 1) -> Image.Image:
    """Resize `image` to about `size` ** 2 pixels, so that resolution does not depend on the aspect ratio."""
    aspect = image.width / image.height / stretch
    width, height = (min(max(1, round(size * aspect**power)), 8 * size) for power in (0.5, -0.5))
    return image.resize((width, height), Image.Resampling.BICUBIC)
