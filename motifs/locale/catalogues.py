"""Extract messages from the source into each language's .po file, and compile it, with Babel.

Django's `makemessages` needs GNU gettext, and has no keywords per module. It drops the visitors' error
messages, and so fails `test_every_message_is_translated_and_compiled`.
"""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr
from pathlib import Path

import django
from babel.messages import Catalog, extract, mofile, pofile
from django.conf import settings
from django.utils.translation.template import templatize

LANGUAGES = ("es", "hi", "id")
_LOCALE_DIR = Path(__file__).parent
_PROJECT_ROOT = _LOCALE_DIR.parent.parent
_GETTEXT_KEYWORDS = extract.DEFAULT_KEYWORDS | {
    "gettext_lazy": None,
    "gettext_noop": None,
    "ngettext_lazy": (1, 2),
    "pgettext_lazy": ((1, "c"), 2),
}
# Error messages are translated when displayed. These modules raise the errors that visitors can see.
_PUBLIC_ERROR_GLOBS = (
    "motifs/access.py",
    "motifs/web/middleware.py",
    "motifs/core/image_decoding.py",
    "motifs/jobs/broker.py",
    "motifs/accounts/views/authentication.py",
    "motifs/browse/views/*.py",
    "motifs/operations/views/status.py",
    "motifs/publishing/views/*.py",
    "motifs/review/collection_maps.py",
    "motifs/review/map_rendering.py",
    "motifs/search/*.py",
    "motifs/search/views/*.py",
    "motifs/shop/iframe.py",
    "motifs/shop/views/widgets.py",
    "retrieval/decoding/*.py",
)
_ERROR_NAMES = ("Motifs", "Conflict", "Forbidden", "NotFound", "Unavailable", "UnreadableImage")
_ERROR_KEYWORDS = {f"{name}Error": None for name in _ERROR_NAMES} | {"_get_or_not_found": (2,)}


def _iter_sources() -> Iterator[tuple[str, dict]]:
    """Yield each file as Python source, with the Babel keywords to extract from it."""
    public_error_paths = {path for pattern in _PUBLIC_ERROR_GLOBS for path in _PROJECT_ROOT.glob(pattern)}
    for path in sorted({*_PROJECT_ROOT.glob("motifs/**/*.py"), *public_error_paths}):
        yield (
            path.read_text("utf-8"),
            _GETTEXT_KEYWORDS | (_ERROR_KEYWORDS if path in public_error_paths else {}),
        )
    for path in sorted(_PROJECT_ROOT.glob("templates/**/*.html")):
        # Django turns the tags into calls. Their indentation would not be valid Python.
        lines = templatize(path.read_text("utf-8")).splitlines()
        yield "\n".join(line.strip() for line in lines), _GETTEXT_KEYWORDS


def extract_messages() -> Catalog:
    message_catalog = Catalog()
    for source, keywords in _iter_sources():
        # Babel warns about each error message that is an f-string. Those stay in English.
        with redirect_stderr(io.StringIO()):
            calls = list(extract.extract("python", io.BytesIO(source.encode()), keywords))
        for _, message, _, context in calls:
            message_catalog.add(message, context=context)
    return message_catalog


def get_po_path(language: str) -> Path:
    return _LOCALE_DIR / language / "LC_MESSAGES" / "django.po"


def read_message_catalog(language: str) -> Catalog:
    with get_po_path(language).open("rb") as file:
        return pofile.read_po(file, language)


def compile_message_catalog(message_catalog: Catalog) -> bytes:
    mofile.write_mo(file := io.BytesIO(), message_catalog)
    return file.getvalue()


def main() -> None:
    settings.configure()
    django.setup()
    source = extract_messages()
    for language in LANGUAGES:
        message_catalog = read_message_catalog(language)
        message_catalog.update(source, no_fuzzy_matching=True, update_creation_date=False)
        with get_po_path(language).open("wb") as file:
            pofile.write_po(file, message_catalog, width=0, sort_output=True, ignore_obsolete=True)
        get_po_path(language).with_suffix(".mo").write_bytes(
            compile_message_catalog(read_message_catalog(language))
        )
        print(f"{get_po_path(language)}: {len(find_untranslated_ids(message_catalog))} to translate")


def find_untranslated_ids(message_catalog: Catalog) -> list[object]:
    # A plural message has one string for each plural form.
    return [
        message.id
        for message in message_catalog
        if not message.string or (message.pluralizable and not all(message.string))
    ]


if __name__ == "__main__":
    main()
