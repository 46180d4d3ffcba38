"""Synthetic images, file helpers and polling for all tests."""

import io
import time
from collections import deque
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance

from benchmarks.installation import Installation
from retrieval.sample import IMAGE_SIZE, generate_sample_cloths

# In a test marked `no_workers`, background tasks wait here until the test runs them.
queued_tasks = deque()


@cache
def get_cloth_samples(count, seed=0):
    return list(generate_sample_cloths(count, seed))


def encode_test_jpeg(image, **options):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=92, **options)
    return buffer.getvalue()


def get_sample_path(cloth):
    return f"{cloth.style}/{cloth.name}.jpg"


def simulate_phone_photo(image, seed=0):
    """Return a centre crop of `image` with a random rotation and brightness."""
    rng = np.random.default_rng(seed)
    rotated = image.rotate(rng.uniform(0, 360), Image.Resampling.BICUBIC)
    half_size = min(image.size) * rng.uniform(0.3, 0.35)
    x, y = image.width / 2, image.height / 2
    crop = rotated.resize(
        (IMAGE_SIZE, IMAGE_SIZE),
        Image.Resampling.BICUBIC,
        (x - half_size, y - half_size, x + half_size, y + half_size),
    )
    return ImageEnhance.Brightness(crop).enhance(rng.uniform(0.8, 1.1))


def render_room_scene(*images, seed=0):
    """Return a synthetic room with each of `images` lying on the floor in perspective."""
    rng = np.random.default_rng(seed)
    room = Image.new("RGB", (900, 900), "#c9b8a6")
    draw = ImageDraw.Draw(room)
    draw.rectangle((0, 430, 900, 900), "#8a6440")
    for left in range(-900, 1800, 90):
        draw.line((450 + (left - 450) / 2, 430, left, 900), "#5e4228", 3)
    draw.rectangle((80, 60, 300, 300), "#cfe6f5", "white", 12)
    draw.rounded_rectangle((400, 250, 840, 450), 30, "#4a5a6a", "#2c3640", 8)
    room = Image.fromarray((np.asarray(room) + rng.normal(0, 4, (900, 900, 1))).clip(0, 255).astype(np.uint8))
    x_ranges = [(130, 770)] if len(images) == 1 else [(10, 380), (520, 890)]
    for image, (left, right) in zip(images, x_ranges, strict=True):
        inset = (right - left) * 0.13
        corners = [(left + inset, 560), (right - inset, 560), (right, 870), (left, 870)]
        source_corners = [(0, 0), (image.width, 0), image.size, (0, image.height)]
        transform = cv2.getPerspectiveTransform(np.float32(corners), np.float32(source_corners)).ravel()[:8]
        warped = image.convert("RGBA").transform(
            room.size, Image.Transform.PERSPECTIVE, transform, Image.BICUBIC
        )
        room.paste(warped, mask=warped)
    return room


def place_on_backdrop(image, colour="white"):
    canvas = Image.new("RGB", (448, 448), colour)
    canvas.paste(image.resize((200, 340)), (130, 60))
    return canvas


def simulate_photo_jpeg(cloth):
    return encode_test_jpeg(simulate_phone_photo(cloth.pixels, seed=1))


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def write_sample_images(directory, samples):
    return write_files(
        directory, {get_sample_path(cloth): encode_test_jpeg(cloth.pixels) for cloth in samples}
    )


def create_installation(data_directory, **options):
    return Installation(data_directory, **{"MOTIFS_SIGLIP": "0"} | options)


def run_queued_tasks():
    """Run the tasks that are queued now. Tasks that they enqueue run on the next call."""
    for _ in range(len(queued_tasks)):
        queued_tasks.popleft()()


def wait_until(condition, timeout=120):
    """Poll `condition` until it is truthy and return its value.

    `timeout` only prevents a broken run from hanging.
    """
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was not met within {timeout} s."
        if queued_tasks:
            run_queued_tasks()
        else:
            time.sleep(0.1)
    return result
