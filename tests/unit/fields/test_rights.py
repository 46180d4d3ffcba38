import pytest

from motifs.fields.rights import STATEMENTS, parse_rights_statement


@pytest.mark.parametrize("statement", STATEMENTS, ids=lambda statement: statement.label)
def test_statement_is_parsed_from_label_and_url(statement):
    assert parse_rights_statement(statement.label) == statement
    assert parse_rights_statement(statement.url) == statement
    assert parse_rights_statement(statement.url.replace("http:", "https:").rstrip("/")) == statement


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("CC0", "CC0 1.0"),
        ("CC0 1.0 Universal Public Domain Dedication", "CC0 1.0"),
        ("cc-by-sa-4.0", "CC BY-SA 4.0"),
        ("Creative Commons Attribution-NonCommercial-NoDerivatives 4.0 International", "CC BY-NC-ND 4.0"),
        ("https://creativecommons.org/licenses/by/3.0/deed.en", "CC BY 3.0"),
        ("https://rightsstatements.org/page/InC-EDU/1.0/?language=en", STATEMENTS[10].label),
        ("No Copyright – United States", "No Copyright - United States"),
        ("CC BY 4.0; https://creativecommons.org/licenses/by/4.0/", "CC BY 4.0"),
    ],
)
def test_common_spellings_are_parsed(text, label):
    assert parse_rights_statement(text).label == label


@pytest.mark.parametrize(
    "text",
    [
        "",
        "CC BY",
        "Public domain",
        "Not CC0",
        "CC0; the photo is © the weaver",
        "CC BY 4.0; CC BY-NC 4.0",
        "https://creativecommons.org/licenses/by/3.0/nl/",
    ],
)
def test_incomplete_or_extended_statement_returns_none(text):
    assert parse_rights_statement(text) is None
