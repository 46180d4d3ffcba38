"""Match a column name against the aliases of each column kind, which are in order of preference.

Matching ignores case, accents, whitespace and punctuation. Names specific to one system are in layouts.py.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from motifs.fields.cell_values import PRICE_KINDS
from motifs.fields.prices import CURRENCY_CODES
from motifs.fields.text import normalize_text, strip_accents
from motifs.imports.mapping.layouts import LAYOUTS

COLUMN_ALIASES = {
    "identifier": (
        "identifier, accession number, accession no, accession, object number, object no, museum number, "
        "inventory number, inventory no, inv no, catalogue number, catalog number, registration number, sku, "
        "variant sku, variants sku, product code, item number, item no, item code, article number, "
        "numero de inventario, numero d'inventaire, inventarnummer, inventarisnummer, objectnummer, "
        "objektnummer, nomor inventaris, artikelnummer, ugs, object id, id objeto, item id, product id, "
        "product number, reference number, design number, stock number, "
        "system number, source id, identificador, reference, ref, code, codigo, kode, id"
    ),
    "title": (
        "title, primary title, titulo, titulo original, titre, titel, judul, product name, product title, "
        "item name, name, nombre, nom, naam, nama, nama produk, object name, nombre objeto, objectnaam, "
        "objektbezeichnung, object type"
    ),
    # Without a title column, a name listed under both "title" and "object_type" maps to the title.
    "object_type": (
        "object type, object name, type of object, work type, product type, item type, tipo de objeto, "
        "nombre objeto, type d'objet, objekttyp, objektbezeichnung, objecttype, objectnaam, jenis"
    ),
    "description": (
        "description, body html, body, summary description, brief description, physical description, "
        "long description, short description, summary, abstract, descripcion, beschreibung, beschrijving, "
        "deskripsi"
    ),
    "style": "style, styles, sample style, style name, pattern style, tradition, estilo, stil, stijl, gaya",
    "motifs": (
        "motifs, motif, motivos, motivo, subject, subjects, pattern, tags, tags term, keywords, etiquetas, "
        "etiquetas originales"
    ),
    "technique": "technique, techniques, sample technique, weave, tecnica, technik, techniek, teknik",
    "material": (
        "material, materials, sample material, medium, materials and techniques, fabric, fibre, fiber, "
        "materiales, material original, materiau, materiaux, materiaal, bahan"
    ),
    "region": (
        "region, place, primary place, place of origin, place made, production place, creation place, "
        "origin, spatial, coverage, geography, lugar, procedencia, herkunft, daerah, asal"
    ),
    "culture": "culture, cultura, kultur, cultuur, budaya, people, ethnic group",
    "credit": "credit, credit line, attribution, linea credito, linea de credito, credito",
    # "Attribution" is the maker in a catalogue that has a credit line as well.
    "maker": (
        "maker, creator, creators, artist, artist display name, primary maker name, artist maker, "
        "creators description, principal maker, weaver, artisan, designer, manufacturer, vendor, brand, "
        "autor, artista, creador, auteur, kunstler, hersteller, vervaardiger, pembuat, attribution"
    ),
    "year_from": (
        "year from, object begin date, creation date earliest, earliest date, date from, start year, "
        "production date start, dating start, date made start, date start year"
    ),
    "year_to": (
        "year to, object end date, creation date latest, latest date, date to, end year, "
        "production date end, dating end, date made end, date end year"
    ),
    "date": (
        "object date, creation date, primary date, date made, production date, date, created, dated, dating, "
        "fecha objeto, fecha, datum, datierung, datering, datation, tanggal, year, year made, ano, annee, "
        "jahr, jaar, tahun, period, periodo, temporal"
    ),
    "dimensions": "dimensions, measurements, extent, size, dimensiones, medidas, masse, afmetingen, ukuran",
    "rights": (
        "rights, rights and reproduction, rights statement, share license status, license, licence, "
        "copyright, copyright notice, derechos, derechos reproduccion, licencia"
    ),
    "notice": "community notice, cultural notice, local contexts label, local contexts notice, tk label",
    "notice_link": "community notice link, notice link, local contexts link, tk label link",
    "link": (
        "link, link resource, object url, product url, product link, shop link, shop url, external url, "
        "permalink, url objeto, url, page url, web page, website, enlace, lien, tautan"
    ),
    "sale_price": (
        "sale price, discounted price, discount price, price after discount, offer price, special price, "
        "promo price, promotional price, reduced price, deal price, clearance price, sonderpreis, "
        "aktionspreis, prix promo, prix solde, precio oferta, precio de oferta, aanbiedingsprijs, "
        "harga diskon, harga promo"
    ),
    "price": (
        "selling price, sales price, final price, current price, now price, our price, price, variant price, "
        "variants price, verkaufspreis, prix de vente, precio de venta, verkoopprijs, harga jual, precio, "
        "prix, preis, prijs, harga, unit price, price per metre, price per meter, price per yard"
    ),
    # Without a price column, one of these maps to the price.
    "former_price": (
        "former price, regular price, compare at price, compare price, original price, old price, was price, "
        "previous price, price before discount, normal price, full price, retail price, list price, "
        "base price, mrp, rrp, msrp, uvp, streichpreis, prix de base, precio anterior, pvp, adviesprijs, "
        "harga asli, harga coret"
    ),
    "currency": "currency, currency code, price currency, moneda, devise, wahrung, valuta, mata uang",
    "stock": (
        "stock, stock quantity, stock qty, stock level, stock count, quantity, qty, quantity available, "
        "quantity in stock, variant inventory qty, inventory quantity, inventory, on hand, existencias, "
        "current stock, current stock level, bestand, lagerbestand, stok"
    ),
    # Fallback for an empty stock count.
    "availability": "in stock, is in stock, stock status, availability, available, variants available",
    "image": (
        "image, images, file, files, file name, file names, file path, path, image file, image files, "
        "image file name, image name, image path, image url, image urls, image link, image src, images src, "
        "images url, variant image, product image url, additional image link, primary image, "
        "additional images, image web, images web url, images iiif image base url, photo, photos, photo url, "
        "picture, pictures, scan, scans, imagen, imagenes, url imagen, archivo, foto, fichier, bild, datei, "
        "gambar, base image, featured image, gallery images"
    ),
    # Appended to the region, as in "South Coast, Peru".
    "country": "country, country of origin, pais, pays, land, negara",
    # Preferred over the identifier as a row key: a IIIF manifest URL or a Shopify product handle.
    "key": "manifest, handle, url handle",
    "public_domain": "is public domain, public domain, es dominio publico, dominio publico, gemeinfrei",
    # A boolean.
    "published": (
        "published, is published, public, is public, visible, is visible, active, is active, product online"
    ),
    # A word such as "active" or "draft".
    "status": "status, product status, post status, publication status, state, visibility",
    "backorders": "backorders, allow backorders, made to order",
    "sold_out": "sold out, is sold out, sold, out of stock",
    "on_sale": "on sale",
    "sale_start": (
        "sale start, sale start date, sale price start date, special price from date, special from date"
    ),
    "sale_end": "sale end, sale end date, sale price end date, special price to date, special to date",
}

# An alias still matches if the column name adds only these words, as in "Website Link" and "dateText".
NEUTRAL_WORDS = (
    "attribute dc dcterm data de display en english field full html item label list main metadata name "
    "object of original plain preferred primary product public record schema source string term text the "
    "title value web website online shop store page detail incl including inc vat tax gross"
)
# Each word is normalised to the first word of its group.
SYNONYMS = (
    "number no num nr",
    "start begin from earliest early",
    "end to latest late",
    "creation created",
    "url link href src uri",
    "image img",
)
# A column with one of these words in its name is never the price.
COST_WORDS = (
    "cost costs cogs trade wholesale wholesaler purchase buying supplier dealer reseller b2b ek einkauf "
    "einkaufspreis haendlerpreis handlerpreis achat coste costo mayorista inkoop inkoopprijs beli "
    "modal grosir"
)


MAX_NAME_LENGTH = 100
NAMESPACE = re.compile(r"^((dc|dcterms|dublin core)[:._ ]+|g:)")
BRACKETED = re.compile(r"\(.*?\)|\[.*?\]")
CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SYNONYMS = {word: group.split()[0] for group in SYNONYMS for word in group.split()}


class NameMatch(NamedTuple):
    """A better match sorts first."""

    # Index of the alias in its list.
    rank: int
    # The number of words in the column name that are not in the alias.
    extra_word_count: int
    # False if the whole column name equals the alias.
    is_word_match: bool


def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, strip_accents(NAMESPACE.sub("", normalize_text(name)))))


def _get_name_variants(name: str) -> list[str]:
    """Return `name`, followed by `name` without its bracketed text if that differs."""
    full_name = unicodedata.normalize("NFKC", name[:MAX_NAME_LENGTH])
    return list(dict.fromkeys([full_name, BRACKETED.sub("", full_name)]))


def _normalize_word(word: str) -> str:
    singular = word.removesuffix("s") if len(word) > 3 else word
    return _SYNONYMS.get(word) or _SYNONYMS.get(singular, singular)


def split_words(name: str) -> list[str]:
    return re.findall(
        r"[^\W\d_]+", strip_accents(normalize_text(CAMEL_CASE_BOUNDARY.sub(" ", name[:MAX_NAME_LENGTH])))
    )


def _collect_aliases() -> dict[str, list[str]]:
    names: dict[str, list[str]] = defaultdict(list)
    for by_kind in (COLUMN_ALIASES, *(layout.names for layout in LAYOUTS)):
        for kind, aliases in by_kind.items():
            if not kind.startswith("own_"):
                names[kind] += aliases.split(", ")
    return names


_ALIASES = [
    (kind, rank, name) for kind, names in _collect_aliases().items() for rank, name in enumerate(names)
]
_NORMALIZED_ALIASES = [(kind, rank, _normalize_name(name)) for kind, rank, name in _ALIASES]
_TOKENIZED_ALIASES = [
    (kind, rank, set(map(_normalize_word, split_words(name)))) for kind, rank, name in _ALIASES
]
_NORMALIZED_NAMES = {letters for _, _, letters in _NORMALIZED_ALIASES}
_NEUTRAL = set(map(_normalize_word, NEUTRAL_WORDS.split()))
_NEUTRAL_IN_PRICES = _NEUTRAL | {"in", "variant", "amount"} | {code.lower() for code in CURRENCY_CODES}
_VOCABULARY = _NEUTRAL_IN_PRICES.union(*(words for _, _, words in _TOKENIZED_ALIASES))


@lru_cache(maxsize=4096)
def _segment_compound_word(compound: str) -> tuple[str, ...]:
    """Split a compound such as "beginyear" into known words. Return () if any part is unknown."""
    if _normalize_word(compound) in _VOCABULARY:
        return (_normalize_word(compound),)
    for end in range(len(compound) - 2, 1, -1):
        if (first := _normalize_word(compound[:end])) in _VOCABULARY and (
            rest := _segment_compound_word(compound[end:])
        ):
            return (first, *rest)
    return ()


def _match_by_words(name: str) -> dict[str, NameMatch]:
    # RapidFuzz's scorers fail `test_target_field_depends_on_header_and_values` at every cutoff: they cannot
    # tell a neutral word ("medium_display") from one that changes the meaning ("Date acquired").
    parts = [_segment_compound_word(word) for word in split_words(name)]
    if not all(parts):
        return {}
    words = {word for part in parts for word in part}
    candidates = [
        (kind, NameMatch(rank, len(words - alias_words), True))
        for kind, rank, alias_words in _TOKENIZED_ALIASES
        if alias_words <= words
        and words - alias_words <= (_NEUTRAL_IN_PRICES if kind in PRICE_KINDS else _NEUTRAL)
    ]
    # Prefer the alias that covers the most words, so that "artist_title" maps to maker and not to title.
    min_extra_words = min((match.extra_word_count for _, match in candidates), default=0)
    return {kind: match for kind, match in reversed(candidates) if match.extra_word_count == min_extra_words}


@lru_cache(maxsize=4096)
def match_column_name(name: str) -> dict[str, NameMatch]:
    """Return the candidate column kinds for `name`, each with its `NameMatch`."""
    matches: dict[str, NameMatch] = {}
    for variant_index, variant in enumerate(_get_name_variants(name)):
        if (normalized_name := _normalize_name(variant)) in _NORMALIZED_NAMES:
            exact = reversed(
                [(kind, rank) for kind, rank, alias in _NORMALIZED_ALIASES if alias == normalized_name]
            )
            matches = {kind: NameMatch(rank, MAX_NAME_LENGTH * variant_index, False) for kind, rank in exact}
        if matches := matches or _match_by_words(variant):
            break
    return {
        kind: match for kind, match in matches.items() if kind not in PRICE_KINDS or not is_cost_column(name)
    }


def is_cost_column(name: str) -> bool:
    return not {*split_words(name), *normalize_text(name).split()}.isdisjoint(COST_WORDS.split())


def find_columns_by_name(columns: Iterable[str], names: str) -> list[str]:
    """Return the `columns` that match the comma-separated `names`, in the order of `names`."""
    ranks = {_normalize_name(name): rank for rank, name in enumerate(names.split(", ")) if name}
    ranked = [(ranks.get(_normalize_name(column)), column) for column in columns]
    return [column for _, column in sorted((rank, column) for rank, column in ranked if rank is not None)]


def get_base_column_name(name: str) -> str:
    """Normalise `name` so that "Subject", "Subject (2)", "Subject_3" and "subject[en]" are equal."""
    return re.sub(r"\d", "", _normalize_name(_get_name_variants(name)[-1]))
