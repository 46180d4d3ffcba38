"""Parse standard rights statements. Any other value is stored as free text."""

import re
from typing import NamedTuple


class RightsStatement(NamedTuple):
    label: str
    # Uses "http:", which is the canonical form for both organisations and is required by IIIF.
    url: str


_LICENCES = ("by", "by-sa", "by-nd", "by-nc", "by-nc-sa", "by-nc-nd")
_VERSIONS = ("4.0", "3.0", "2.5", "2.0", "1.0")
_RIGHTS_STATEMENTS = {
    "InC": "In Copyright",
    "InC-OW-EU": "In Copyright - EU Orphan Work",
    "InC-EDU": "In Copyright - Educational Use Permitted",
    "InC-NC": "In Copyright - Non-Commercial Use Permitted",
    "InC-RUU": "In Copyright - Rights-holder(s) Unlocatable or Unidentifiable",
    "NoC-CR": "No Copyright - Contractual Restrictions",
    "NoC-NC": "No Copyright - Non-Commercial Use Only",
    "NoC-OKLR": "No Copyright - Other Known Legal Restrictions",
    "NoC-US": "No Copyright - United States",
    "CNE": "Copyright Not Evaluated",
    "UND": "Copyright Undetermined",
    "NKC": "No Known Copyright",
}
# Substitutions, applied in order, that map all spellings of a statement to one key.
_NORMALIZATION_RULES = (
    (r"^https?://(www\.)?", ""),
    (r"/(deed|legalcode)[\w.-]*$|\?language=[\w-]+$", ""),
    (r"\.org/page/", ".org/vocab/"),
    (r"[\W_]+", ""),
    (r"(international|unported|generic|universal)?(licen[cs]e|publicdomaindedication)?$", ""),
    (r"^creativecommons(?!org)", "cc"),
    (r"^cc(attribution)", "ccby"),
    (r"noncommercial", "nc"),
    (r"sharealike", "sa"),
    (r"noderiv(ative)?s", "nd"),
    (r"^cc(0|zero)$", "cc010"),
    (r"^publicdomainmark$", "publicdomainmark10"),
)


def _build_cc_licences(version: str) -> list[RightsStatement]:
    return [
        RightsStatement(
            f"CC {code.upper()} {version}", f"http://creativecommons.org/licenses/{code}/{version}/"
        )
        for code in _LICENCES
    ]


def _normalize_statement(text: str) -> str:
    text = text.strip().lower()
    for pattern, replacement in _NORMALIZATION_RULES:
        text = re.sub(pattern, replacement, text)
    return text


# The options in the edit form. Older licence versions are parsed too.
STATEMENTS = (
    RightsStatement("CC0 1.0", "http://creativecommons.org/publicdomain/zero/1.0/"),
    RightsStatement("Public Domain Mark 1.0", "http://creativecommons.org/publicdomain/mark/1.0/"),
    *_build_cc_licences(_VERSIONS[0]),
    *(
        RightsStatement(label, f"http://rightsstatements.org/vocab/{code}/1.0/")
        for code, label in _RIGHTS_STATEMENTS.items()
    ),
)
_STATEMENT_BY_KEY = {
    _normalize_statement(spelling): statement
    for statement in (
        *STATEMENTS,
        *(licence for version in _VERSIONS for licence in _build_cc_licences(version)),
    )
    for spelling in statement
}
_MAX_TEXT_LENGTH = 300


def parse_rights_statement(text: str) -> RightsStatement | None:
    """Match `text` by label or URL. Return None if it has additional text or is a licence with no version."""
    if len(text) > _MAX_TEXT_LENGTH:
        return None
    # An import joins the columns for a statement's label and its URL.
    matches = {_STATEMENT_BY_KEY.get(_normalize_statement(part)) for part in re.split(r"[;\n]", text)}
    return matches.pop() if len(matches) == 1 else None
