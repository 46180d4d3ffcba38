import pytest
from django.conf import settings

from motifs.locale import catalogues

UPDATE_HINT = "Run `python -m motifs.locale.catalogues`."


@pytest.fixture(scope="module")
def source_messages():
    return {(message.id, message.context) for message in catalogues.extract_messages()}


def test_every_non_english_language_has_message_catalog():
    assert {code for code, _ in settings.LANGUAGES} == {"en", *catalogues.LANGUAGES}


@pytest.mark.parametrize("language", catalogues.LANGUAGES)
def test_every_message_is_translated_and_compiled(language, source_messages):
    message_catalog = catalogues.read_message_catalog(language)

    assert source_messages - {(message.id, message.context) for message in message_catalog} == set(), (
        UPDATE_HINT
    )
    assert catalogues.find_untranslated_ids(message_catalog) == []
    assert list(message_catalog.check()) == []
    assert catalogues.get_po_path(language).with_suffix(
        ".mo"
    ).read_bytes() == catalogues.compile_message_catalog(message_catalog), UPDATE_HINT
