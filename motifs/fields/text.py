"""Clean and compare text."""

import html
import re
import unicodedata
from collections.abc import Iterable
from html.entities import html5

SAMPLE_COUNT = 5
UNSTORABLE_CHARACTERS = re.compile("[\x00\ud800-\udfff]")
UNPRINTABLE_IN_NAME = re.compile("[\x00-\x1f\udc80-\udcff]")
ENTITY = re.compile(r"&(#\d{1,7}|#x[0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z\d]{1,30});")
BLOCK_TAGS = "br p div li ul ol tr table blockquote hr h1 h2 h3 h4 h5 h6"
INLINE_TAGS = "a b i u em strong span font sup sub td th img meta"
HTML_TAG = re.compile(
    rf"</?({'|'.join(f'{BLOCK_TAGS} {INLINE_TAGS}'.split())})(\s+[\w:-]+=[^<>]*+)?\s*/?>", re.IGNORECASE
)

PLACEHOLDERS = {"", "-", "--", "–", "—", "?", "n/a", "#n/a", "na", "nan", "none", "null"}


class NumericCell(str):
    """A cell that its file types as a number, so "." is its decimal separator."""

    __slots__ = ()


class HyperlinkCell(str):
    """A workbook cell that links to the URL or file in `target`."""

    target = ""


def clean_text(text: str) -> str:
    text = UNSTORABLE_CHARACTERS.sub("", text).replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    return unicodedata.normalize("NFC", text).strip()


def is_placeholder(text: str) -> bool:
    return text.lower() in PLACEHOLDERS


def normalize_text(text: str) -> str:
    """Return a comparison key that ignores letter case, Unicode form and slash direction."""
    return unicodedata.normalize("NFKC", text).casefold().replace("\\", "/").strip()


def strip_accents(text: str) -> str:
    return "".join(
        character for character in unicodedata.normalize("NFKD", text) if not unicodedata.combining(character)
    )


def has_html(text: str) -> bool:
    return HTML_TAG.search(text) is not None


def unescape_entities(text: str) -> str:
    """Unescape only entities that end in ";". `html.unescape` would turn "&region" into "®ion"."""
    if "&" not in text:
        return text
    return clean_text(ENTITY.sub(lambda match: _decode_entity(match[0]), text))


def _decode_entity(entity: str) -> str:
    return html.unescape(entity) if entity[1] == "#" else html5.get(entity[1:], entity)


def html_to_text(markup: str) -> str:
    if "<" not in markup:
        return clean_text(unescape_entities(markup))
    from bs4 import BeautifulSoup

    document = BeautifulSoup(markup, "html.parser")
    for block in document.find_all(BLOCK_TAGS.split()):
        block.insert_before("\n")
        block.insert_after("\n")
    for cell in document.find_all(["td", "th"]):
        cell.insert_after(" ")
    return "\n".join(filter(None, map(str.strip, clean_text(document.get_text()).splitlines())))


def escape_unprintable(name: str) -> str:
    """Percent-encode control characters and non-UTF-8 bytes, so that distinct names stay distinct."""
    return UNPRINTABLE_IN_NAME.sub(lambda match: f"%{ord(match[0]) & 0xFF:02X}", name)


def split_safe_path(path: str) -> list[str]:
    """Split a POSIX or Windows `path` into components, omitting "", "." and ".."."""
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]


def get_sample_values(values: Iterable[str], count: int = SAMPLE_COUNT) -> list[str]:
    """Return the first `count` distinct, non-empty `values`."""
    distinct_values: list[str] = []
    for value in values:
        if value and value not in distinct_values:
            distinct_values.append(value)
            if len(distinct_values) == count:
                break
    return distinct_values


def format_truncated_list(names: Iterable[str]) -> str:
    """Join the first `SAMPLE_COUNT` of `names` for a message."""
    name_list = list(names)
    return ", ".join(name_list[:SAMPLE_COUNT]) + (" and more" if len(name_list) > SAMPLE_COUNT else "")


class UniqueNameAllocator:
    def __init__(self, reserved_names: Iterable[str] = ()) -> None:
        self._last_numbers = dict.fromkeys(reserved_names, 1)

    def allocate_name(self, name: str) -> str:
        """Reserve and return `name`, with a numeric suffix if it is already reserved."""
        candidate = name
        while candidate in self._last_numbers:
            self._last_numbers[name] += 1
            candidate = f"{name} ({self._last_numbers[name]})"
        self._last_numbers[candidate] = 1
        return candidate


def is_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def sanitize_http_url(text: str) -> str:
    """Return `text` if it is an HTTP or HTTPS URL, and "" otherwise."""
    return text if is_url(text) else ""
