"""Errors of fetching a file. Their messages are shown to the user."""

from retrieval.decoding import MAX_BYTES


class FetchError(Exception):
    """One file cannot be fetched; other files are unaffected."""


class SourceUnavailableError(Exception):
    """The whole directory, ZIP archive or drive is unavailable, so the import should pause."""


def check_file_size(size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise FetchError(f"The file is larger than the limit of {limit / 2**20:,.0f} MiB.")
