import pytest

from motifs.imports.sources.encodings import decode_text

TEXT = "Paño,40 €"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_byte_order_mark_selects_encoding(encoding):
    assert decode_text(f"\ufeff{TEXT}".encode(encoding), "", "windows-1252") == (TEXT, "")


def test_legacy_encoding_is_reported_as_guess():
    assert decode_text(TEXT.encode("cp1252"), "", "windows-1252") == (TEXT, "windows-1252")


@pytest.mark.parametrize(
    ("actual", "requested"), [("utf-8", "utf-8"), ("utf-16-be", "utf-16"), ("utf-16-le", "utf-16-le")]
)
def test_explicit_unicode_encoding_drops_byte_order_mark(actual, requested):
    assert decode_text(f"\ufeff{TEXT}".encode(actual), requested, "windows-1252") == (TEXT, "")


def test_ascii_text_agrees_with_explicit_legacy_encoding():
    assert decode_text(b"id,title", "cp932", "windows-1252") == ("id,title", "")
