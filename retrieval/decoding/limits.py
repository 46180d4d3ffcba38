"""Limits on file size, dimensions and memory, and the error raised when one is exceeded."""

MAX_PIXELS = 1_000_000_000
MAX_BYTES = 4 * 2**30
# Downscaling buffers many full rows, so its memory grows with the width and the channel count.
MAX_DIMENSION = 100_000
MAX_CHANNELS = 64
# Each JPEG scan is a pass over the full image. Encoders write about ten.
MAX_SCANS = 100
# Maximum codec buffer for a file that cannot be streamed row by row.
MAX_BUFFER_BYTES = 1_200_000_000


class UnreadableImageError(ValueError):
    """An image cannot be decoded. The message is one user-facing sentence that states the cause."""


def check_file_size(size: int, max_bytes: int, format_name: str) -> None:
    if size > max_bytes:
        raise UnreadableImageError(f"This {format_name} file is over the limit of {max_bytes // 2**20:,} MB.")


def check_dimensions(size: tuple[int, int], max_pixels: int, format_name: str) -> None:
    width, height = size
    message_prefix = f"This {format_name} image is {width:,} × {height:,} pixels, over the limit of"
    if width * height > max_pixels:
        raise UnreadableImageError(f"{message_prefix} {max_pixels / 1e6:,g} megapixels.")
    if max(size) > MAX_DIMENSION:
        raise UnreadableImageError(f"{message_prefix} {MAX_DIMENSION:,} pixels a side.")


def check_channel_count(channel_count: int, format_name: str) -> None:
    if channel_count > MAX_CHANNELS:
        raise UnreadableImageError(
            f"This {format_name} image has {channel_count:,} channels, over the limit of {MAX_CHANNELS}."
        )


def check_buffer_size(size: tuple[int, int], bytes_per_pixel: float, format_name: str) -> None:
    check_dimensions(size, int(MAX_BUFFER_BYTES / bytes_per_pixel), format_name)
