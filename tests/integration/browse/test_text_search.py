import random

import pytest

from motifs.access import COMMAND_LINE_VIEWER, Viewer
from motifs.browse import item_lists, search_documents
from motifs.browse.filtering import FilterSet
from motifs.browse.text import spelling, tokenizer
from motifs.catalogue import persistence
from motifs.models import ChangeSet, Collection, Image, Item, StoredFile, Term

pytestmark = pytest.mark.no_workers

VISITOR = Viewer()


def add_items(collection, **titles_or_values):
    collection = Collection.objects.get_or_create(name=collection, defaults={"is_public": True})[0]
    persistence.save_items(
        (Item(collection=collection, key=key), values if isinstance(values, dict) else {"title": values})
        for key, values in titles_or_values.items()
    )
    return collection


def search_text(text_query, viewer=VISITOR):
    """Return the concatenated keys of the matching items, in rank order, and the corrected query."""
    active_filters = FilterSet(viewer, [("q", text_query)])
    keys = dict(Item.objects.values_list("pk", "key"))
    return "".join(
        keys[pk] for pk in item_lists.get_ordered_item_ids(active_filters, 0)
    ), active_filters.corrected_query


def test_text_search_matches_and_corrects_typos_in_any_script():
    add_items(
        "World",
        a="清代云纹织锦长袍",
        b="ผ้าไหมมัดหมี่สีแดง",
        c="Nō robe (karaori)",
        d="Loom no. 12",
        e="نَسِيجُ الحَرِيرِ",
        f="Шёлковый платок",
        g="बनारसी साड़ी",
        h="西陣織の帯",
        i="Ύφασμα ١٢٣",
        j="전통조각보",
    )
    cases = {
        "织锦": ("a", ""),
        "袍": ("a", ""),
        "云纹织锦长袍": ("a", ""),
        "锦织": ("", ""),
        "มัดหมี่": ("b", ""),
        "Nō": ("c", ""),
        "no robe": ("c", ""),
        "no": ("cd", ""),
        "نسيج": ("e", ""),
        "حرير": ("e", ""),
        "шелковый": ("f", ""),
        "палток": ("f", "платок"),
        "шолковый": ("f", "шёлковый"),
        "बनरसी": ("g", "बनारसी"),
        "साडी": ("g", ""),
        "帯": ("h", ""),
        "υφασμα 123": ("i", ""),
        "조각보": ("j", ""),
    }
    assert {text_query: search_text(text_query) for text_query in cases} == cases


def test_typo_is_corrected_to_most_frequent_similar_catalogue_word():
    sarees = dict.fromkeys("abcdef", "Silk saree")
    add_items("Shop", **sarees, x="Slick bottle", y="Zari border", z="Sarita tapestry")

    assert search_text("slik") == ("abcdef", "silk")
    assert search_text("slik sari") == ("abcdef", "silk saree")
    assert search_text("tapsetry") == ("z", "tapestry")
    assert search_text("zari") == ("y", "")
    assert search_text("sarit") == ("z", "")


def test_colour_and_collection_names_match_and_titles_rank_first():
    add_items("Banaras House", a="Saree", b="Saree", c="Red saree")
    add_items("Rugs", d="Kilim")
    for key, colour in {"a": "#b02a2a", "b": "#2c4f94", "c": "#8b8b8b", "d": "#b02a2a"}.items():
        file = StoredFile.objects.create(sha256=key, size=1, width=1, height=1, palette=[[colour, 1]])
        Image.objects.create(item=Item.objects.get(key=key), file=file, name="1.jpg")
    search_documents.refresh_search_documents(Item.objects.values_list("pk", flat=True))

    assert search_text("red saree") == ("ca", "")
    assert search_text("blue") == ("b", "")
    assert search_text("gray") == ("c", "")
    assert search_text("Banaras House") == ("abc", "")


def test_extra_field_search_follows_current_visibility():
    museum = add_items(
        "Museum",
        a={"title": "Mantle", "extra:Location": "Store A", "extra:Provenance": "Mantel sale"},
        b={"title": "Sash", "extra:Location": "Store B"},
    )
    add_items("Other", c={"title": "Belt", "extra:Location": "Store B"})
    expected_when_hidden = {"Store B": ("", ""), "stoer": ("", ""), "mantel": ("a", "mantle")}

    assert search_text("Store B", COMMAND_LINE_VIEWER) == ("bc", "")
    assert search_text("store a", COMMAND_LINE_VIEWER) == ("a", "")
    assert search_text("mantel", COMMAND_LINE_VIEWER) == ("a", "")
    assert {
        text_query: search_text(text_query) for text_query in expected_when_hidden
    } == expected_when_hidden

    Collection.objects.filter(pk=museum.pk).update(public_extra_fields=["Location"])
    assert search_text("sash store b") == ("b", "")
    assert search_text("stoer") == ("ab", "store")
    assert search_text("mantel") == expected_when_hidden["mantel"]

    Collection.objects.filter(pk=museum.pk).update(public_extra_fields=[])
    assert {
        text_query: search_text(text_query) for text_query in expected_when_hidden
    } == expected_when_hidden


def test_item_exceeding_tsvector_limit_is_saved_and_searchable():
    rng = random.Random(0)
    long_fields = {
        f"extra:{n}": "".join(chr(rng.randint(0x4E00, 0x9FFF)) for _ in range(20_000)) for n in range(3)
    }
    add_items("Long", a={"title": "Scroll " + "x" * 5000, **long_fields})

    assert search_text("scroll") == ("a", "")


def test_term_synonyms_match_same_items_until_reverted(curator):
    add_items(
        "Shop", a={"style": "Kanchipuram"}, b="Kanjeevaram silk", c="Kanjivaram", d="Kanchi pattu", e="Pattu"
    )
    page, aat = "/terms/style", "https://thesaurus.example/300"
    values = {
        "other_names": "Kanjeevaram\r\nkanjivaram, Kanchi pattu; kanchipuram; Conjeeveram",
        "authority": aat,
    }

    error_response = curator.post(
        f"{page}/describe?term=kanchipuram", values | {"authority": "ftp://a.example/1"}
    )
    assert error_response.status_code == 400
    assert "Conjeeveram" in error_response.text
    terms_html = curator.post(f"{page}/describe?term=kanchipuram", values, follow=True).text

    assert "Kanjeevaram; kanjivaram; Kanchi pattu; Conjeeveram" in terms_html
    assert f'href="{aat}"' in terms_html
    for text_query in ("Kanjeevaram", "kanjivaram", "kanchipuram", "kanchi pattu", "conjeeveram"):
        assert search_text(text_query) == ("adbc", ""), text_query
    assert search_text("conjeevream silk") == ("b", "conjeeveram silk")

    Item.objects.filter(key="a").update(hidden_reason="curator")
    assert search_text("kanjivaram") == ("c", "")
    Item.objects.filter(key="a").update(hidden_reason="")

    synonym_change = ChangeSet.objects.get()
    curator.post(f"{page}/rename?term=kanchipuram", {"name": "Kanchi"})
    assert Term.objects.get(name="Kanchi").authority == aat
    assert sorted(search_text("kanjivaram")[0]) == list("abcd")

    for change in (ChangeSet.objects.first(), synonym_change):
        assert curator.get(change.get_absolute_url()).status_code == 200
        curator.post(f"{change.get_absolute_url()}/revert")
    assert search_text("kanjivaram") == ("c", "")
    assert not Term.objects.exclude(authority="", synonyms="").exists()


@pytest.mark.parametrize("seed", range(3))
def test_unspaced_substrings_match_lexemes(seed):
    rng = random.Random(seed)
    for _ in range(30):
        text = "".join(rng.choices("织锦云纹มดห帯の", k=12))
        start = rng.randrange(12)
        [full_token], [substring_token] = (
            tokenizer.tokenize_text(text),
            tokenizer.tokenize_text(text[start : rng.randint(start + 1, 12)]),
        )
        assert all(
            any(indexed_lexeme.startswith(lexeme) for indexed_lexeme in full_token.index_lexemes)
            for lexeme in substring_token.query_lexemes
        )


@pytest.mark.parametrize("seed", range(3))
def test_typo_has_edit_distance_one(seed, monkeypatch):
    monkeypatch.setattr(spelling, "_MAX_EDITS", 1)
    monkeypatch.setattr(spelling, "_MIN_TRIGRAM_SIMILARITY", 0)
    rng = random.Random(seed)
    for _ in range(30):
        word, index = "".join(rng.sample("abcdeжшщ", 6)), rng.randrange(5)
        spelling.add_to_dictionary([tokenizer.Token(word, word)])
        before, (one, two), after = word[:index], word[index : index + 2], word[index + 2 :]
        for typo in (two + one, one, one + "z", one + "z" + two):
            assert word in spelling.find_similar_stems(before + typo + after)[0]
