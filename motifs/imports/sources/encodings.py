"""Decode a metadata file or a ZIP member name."""


def decode_text(data: bytes, encoding: str, legacy_encoding: str) -> tuple[str, str]:
    """Return the text of `data`, and the detected encoding if the user should be warned about it, or "".

    A non-empty `encoding` always applies, and raises `UnicodeError` if `data` is invalid in it. The warning
    is then for data that appears to be Unicode. Otherwise it is for `legacy_encoding`, which is only a guess.
    """
    # bs4 is slow to import. charset-normalizer is no substitute: it reads short Windows-1252 files as cp1250.
    from bs4 import UnicodeDammit

    detected = UnicodeDammit(data, user_encodings=["utf-8", legacy_encoding])
    detected_text, detected_encoding = detected.unicode_markup or "", detected.original_encoding or "utf-8"
    is_unicode = detected_encoding.startswith("utf")
    if not encoding:
        return detected_text.removeprefix("\ufeff"), "" if is_unicode else detected_encoding
    text = data.decode(encoding).removeprefix("\ufeff")
    return text, detected_encoding if is_unicode and text != detected_text else ""
