import csv
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from motifs.imports.plan import PlanningError

SHOPIFY_HEADERS = [
    "Handle,Title,Body (HTML),Published,Option1 Value,Variant SKU,Variant Inventory Tracker,"
    "Variant Inventory Qty,Variant Inventory Policy,Variant Price,Variant Compare At Price,Image Src,"
    "Image Position,Variant Image,Cost per item,Status",
    "URL handle,Title,Description,Published on online store,Option1 value,SKU,Inventory tracker,"
    "Inventory quantity,Continue selling when out of stock,Price,Compare-at price,Product image URL,"
    "Image position,Variant image URL,Cost per item,Status",
]
SHOPIFY_ROWS = """
scarf,Scarf,<p>Silk</p>,TRUE,Small,'001,shopify,0,deny,30.00,,https://shop.example/a.jpg,1,,9,active
scarf,,,,Large,'002,shopify,5,deny,40.00,50.00,https://shop.example/b.jpg,2,https://shop.example/b.jpg,9,
scarf,,,,,,,,,,,https://shop.example/c.jpg,3,,,
gone,Gone,,TRUE,Default Title,G,shopify,-1,deny,20.00,20.00,https://shop.example/g.jpg,1,,,active
gone,,,,,,,,,,,https://shop.example/h.jpg,2,,,
free,Untracked,,TRUE,Default Title,U,,0,deny,20.00,0.00,,,,,active
later,To order,,TRUE,Default Title,T,shopify,0,continue,20.00,,,,,,active
old,Archived,,TRUE,Default Title,A,shopify,1,deny,20.00,,,,,,archived
"""
SHOPIFY = SHOPIFY_HEADERS[0] + SHOPIFY_ROWS

WOO_HEADERS = [
    "ID,Type,SKU,Name,Published,Date sale price ends,In stock?,Stock,Sale price,Regular price,Images,Parent",
    'ID,Typ,Artikelnummer,Name,Veröffentlicht,"Datum, an dem der Angebotspreis endet",Vorrätig?,Bestand,'
    "Angebotspreis,Regulärer Preis,Bilder,Übergeordnetes Produkt",
    "ID,Type,UGS,Nom,Publié,Date de fin de promo,En stock\xa0?,Stock,Tarif promo,Tarif régulier,"
    "Images,Parent",
    "ID,Tipo,SKU,Nombre,Publicado,Día en que termina el precio rebajado,¿En inventario?,Inventario,"
    "Precio rebajado,Precio normal,Imágenes,Superior",
    "ID,Type,Artikelnummer,Naam,Gepubliceerd,Einddatum actieprijs,Op voorraad?,Voorraad,Actieprijs,"
    "Reguliere prijs,Afbeeldingen,Hoofd",
    "ID,Tipe,SKU,Nama,Diterbitkan,Tanggal harga obral berakhir,Tersedia?,Stok,Harga obral,Harga normal,"
    "Gambar-gambar,Induk",
]
WOO_ROWS = """
2,variation,S-S,Scarf - S,1,,1,2,25,40,https://shop.example/s.jpg,S
1,variable,S,Scarf,1,,1,,,,"https://shop.example/a.jpg, https://shop.example/b.jpg",
3,variation,S-M,Scarf - M,0,,1,7,,10,https://shop.example/disabled.jpg,S
4,variable,,Wrap,1,,1,6,,,,
5,variation,,Wrap - S,1,2001-01-31 23:59:59,1,parent,5,30,,id:4
6,variation,,Wrap - M,1,,1,parent,,35,,id:4
7,simple,B,Back order,1,,backorder,'-2,,20,,
8,simple,D,Draft,'-1,,0,,,20,,
"""


def get_pricing_by_key(plan):
    return {
        item.key: tuple(item.fields.get(name) for name in ("title", "price", "former_price", "stock"))
        for item in plan.items
    }


def get_image_names(item):
    return [file.name for file in item.files]


def get_hidden_keys(plan):
    return [item.key for item in plan.items if item.is_hidden]


def rewrite_csv(text, transform_header=str, **dialect):
    header, *rows = csv.reader(io.StringIO(text))
    csv.writer(buffer := io.StringIO(), **dialect).writerows(
        [["Products"], [], map(transform_header, header), *rows]
    )
    return buffer.getvalue()


@pytest.mark.parametrize("header", SHOPIFY_HEADERS, ids=["older", "newer"])
def test_shopify_export_is_parsed(plan_metadata, header):
    plan = plan_metadata(header + SHOPIFY_ROWS, link_pattern="https://shop.example/products/{Handle}")
    assert plan.layout == "Shopify"
    assert get_pricing_by_key(plan) == {
        "scarf": ("Scarf", "40.00", "50.00", "5"),
        "gone": ("Gone", "20.00", None, "0"),
        "free": ("Untracked", "20.00", None, "1"),
        "later": ("To order", "20.00", None, "1"),
        "old": ("Archived", "20.00", None, "1"),
    }
    scarf = plan.items[0]
    assert get_image_names(scarf) == ["a.jpg", "b.jpg", "c.jpg"]
    assert scarf.fields["description"] == "Silk"
    assert scarf.fields["link"] == "https://shop.example/products/scarf"
    assert scarf.extra["Variant numbers"] == "001; 002"
    assert get_hidden_keys(plan) == ["old"]
    assert plan.issues == []


@pytest.mark.parametrize("header", WOO_HEADERS, ids=["en", "de", "fr", "es", "nl", "id"])
def test_woocommerce_export_is_parsed(plan_metadata, header):
    plan = plan_metadata(header + WOO_ROWS)
    assert plan.layout == "WooCommerce"
    assert get_pricing_by_key(plan) == {
        "S": ("Scarf", "25.00", "40.00", "2"),
        "id:4": ("Wrap", "30.00", None, "6"),
        "B": ("Back order", "20.00", None, "1"),
        "D": ("Draft", "20.00", None, "0"),
    }
    assert get_image_names(plan.items[0]) == ["a.jpg", "b.jpg", "s.jpg"]
    assert get_hidden_keys(plan) == ["D"]
    [issue] = plan.issues
    assert "link pattern" in issue.message


def test_full_woocommerce_export_is_parsed_in_unknown_language(plan_metadata):
    header = [f"Sarake {chr(0x3B1 + index % 20)}{index} (x)" for index in range(40)]
    header[0] = "ID"
    cells = {
        0: "9",
        1: "simple",
        2: "A",
        4: "Huivi",
        5: "-1",
        7: "visible",
        9: "Silkki\\nVilla",
        12: "taxable",
    }
    cells |= {14: "0", 25: "25", 26: "40", 30: "https://shop.example/a.jpg"}
    plan = plan_metadata(",".join(header) + "\n" + ",".join(cells.get(index, "") for index in range(40)))
    assert plan.layout == "WooCommerce"
    assert get_pricing_by_key(plan) == {"A": ("Huivi", "25.00", "40.00", "0")}
    assert plan.items[0].fields["description"] == "Silkki\nVilla"
    assert get_image_names(plan.items[0]) == ["a.jpg"]
    assert get_hidden_keys(plan) == ["A"]


FEED = [
    {"id": "S-1", "item_group_id": "S", "title": "Scarf", "availability": "out_of_stock", "price": "30 EUR"},
    {"id": "S-2", "item_group_id": "S", "title": "Scarf L", "availability": "preorder", "price": "40 EUR"}
    | {"sale_price": "35 EUR", "sale_price_effective_date": "2001-01-01T00:00Z/2199-01-01T00:00Z"},
    {"id": "W", "title": "Wrap & pin", "availability": "in stock", "price": "20 EUR"}
    | {"sale_price": "5 EUR", "sale_price_effective_date": "2198-01-01T00:00Z/2199-01-01T00:00Z"},
]


def serialize_feed(feed_format):
    products = [product | {"image_link": f"https://shop.example/{product['id']}.jpg"} for product in FEED]
    if feed_format == "tsv":
        writer = csv.DictWriter(text := io.StringIO(), [*products[1], "link"], delimiter="\t")
        writer.writeheader()
        writer.writerows(product | {"link": "https://shop.example/p"} for product in products)
        return text.getvalue()
    root, item, link = {
        "rss": ("rss", "item", "<link>https://shop.example/p</link>"),
        "atom": ("feed", "entry", '<link href="https://shop.example/p"/>'),
    }[feed_format]
    shipping = "<g:shipping><g:price>4 EUR</g:price></g:shipping>"
    items = (
        "".join(f"<g:{name}><![CDATA[{value}]]></g:{name}>" for name, value in product.items())
        for product in products
    )
    body = "".join(f"<{item}>{link}{shipping}{values}</{item}>" for values in items)
    return f'<?xml version="1.0"?>\n<{root} xmlns:g="http://base.google.com/ns/1.0">{body}</{root}>'


@pytest.mark.parametrize("feed_format", ["tsv", "rss", "atom"])
def test_google_merchant_feed_is_parsed(plan_metadata, feed_format):
    plan = plan_metadata(serialize_feed(feed_format), name="feed.txt")
    assert plan.layout == "Google Merchant feed"
    assert get_pricing_by_key(plan) == {
        "S": ("Scarf", "35.00", "40.00", "1"),
        "W": ("Wrap & pin", "20.00", None, "1"),
    }
    assert get_image_names(plan.items[0]) == ["S-1.jpg", "S-2.jpg"]
    assert plan.items[0].fields["link"] == "https://shop.example/p"
    assert plan.items[0].fields["currency"] == "EUR"
    assert plan.issues == []


@pytest.mark.parametrize(
    ("text", "message"),
    [("<rss><item></rss>", "not valid XML"), ('<!DOCTYPE rss [<!ENTITY a "b">]><rss></rss>', "entities")],
)
def test_invalid_feed_error_states_cause(plan_metadata, text, message):
    with pytest.raises(PlanningError, match=message):
        plan_metadata(text, name="feed.xml")


def test_shopify_json_is_parsed(plan_metadata):
    variants = [{"price": "10.00", "available": False}, {"price": "12.00", "available": True}]
    plan = plan_metadata(
        json.dumps({"products": [{"handle": "s", "title": "S", "variants": variants}]}), name="a.json"
    )
    assert get_pricing_by_key(plan) == {"s": ("S", "12.00", None, "1")}


@pytest.mark.parametrize("text", [SHOPIFY, WOO_HEADERS[1] + WOO_ROWS], ids=["Shopify", "WooCommerce"])
def test_layout_parsing_ignores_case_delimiter_and_encoding(plan_metadata, text):
    expected = get_pricing_by_key(plan_metadata(text))
    assert (
        get_pricing_by_key(plan_metadata(rewrite_csv(text, str.upper, delimiter=";").encode("cp1252")))
        == expected
    )
    assert (
        get_pricing_by_key(plan_metadata(rewrite_csv(text, str.lower, delimiter="\t").encode("utf-16")))
        == expected
    )


@settings(
    derandomize=True, deadline=None, database=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
@given(st.data())
def test_row_order_does_not_affect_pricing(plan_metadata, data):
    for header, rows in ((SHOPIFY_HEADERS[0], SHOPIFY_ROWS), (WOO_HEADERS[0], WOO_ROWS)):
        shuffled = plan_metadata("\n".join([header, *data.draw(st.permutations(rows.splitlines()))]))
        assert get_pricing_by_key(shuffled) == get_pricing_by_key(plan_metadata(header + rows))
        assert len(get_hidden_keys(shuffled)) == 1


def test_skip_rule_excludes_product_or_single_variant(plan_metadata):
    files = ["a.jpg", "b.jpg", "c.jpg", "s.jpg"]
    plan = plan_metadata(SHOPIFY, files[:3], skip={"Title": ["Scarf"]})
    assert "scarf" not in get_pricing_by_key(plan)
    assert [file.name for file in plan.files_of_skipped_rows] == files[:3]
    assert get_pricing_by_key(plan_metadata(SHOPIFY, skip={"Option1 Value": ["Large"]}))["scarf"] == (
        "Scarf",
        "30.00",
        None,
        "0",
    )
    assert "S" not in get_pricing_by_key(plan_metadata(WOO_HEADERS[0] + WOO_ROWS, skip={"Name": ["Scarf"]}))


def test_files_named_after_variants_match_their_product(plan_metadata):
    plan = plan_metadata(WOO_HEADERS[0] + WOO_ROWS, ["S-S.jpg", "S-M.jpg"])
    assert get_image_names(plan.items[0]) == ["S-S.jpg"]
    assert [file.name for file in plan.files_of_skipped_rows] == ["S-M.jpg"]


def test_product_keeps_existing_key_when_derived_key_changes(plan_metadata):
    assert list(
        get_pricing_by_key(plan_metadata(serialize_feed("tsv"), existing_items=[("S-2", "S-2")]))
    ) == [
        "S-2",
        "W",
    ]
    with_sku = WOO_ROWS.replace("4,variable,,", "4,variable,W,").replace("id:4", "W")
    assert "id:4" in get_pricing_by_key(
        plan_metadata(WOO_HEADERS[0] + with_sku, existing_items=[("id:4", "")])
    )


@pytest.mark.parametrize(
    ("csv_text", "price", "former_price"),
    [
        ("Retail Price,Discounted Price\n6000,3150", "3150.00", "6000.00"),
        ("Retail Price,Discounted Price\n6000,6000", "6000.00", None),
        ("Price,Sale Price,Cost Price\n40,0.00,10", "40.00", None),
        ("MRP,Selling Price\n50,40", "40.00", "50.00"),
        ("price,regular_price,sale_price\n25,40,25", "25.00", "40.00"),
        ("Price,Sale Price,On Sale\n40,20,No", "40.00", None),
        ("Price,Special price,Sale end\n40,20,31.12.2199", "20.00", "40.00"),
        ("Price,Special price,Sale end\n40,20,1/2/2001", "40.00", None),
        ("Sale price\n25", "25.00", None),
        ("Trade price,Wholesale\n25,20", None, None),
    ],
)
def test_price_is_current_effective_price(plan_metadata, csv_text, price, former_price):
    plan = plan_metadata("SKU," + csv_text.replace("\n", "\nA,"))
    assert get_pricing_by_key(plan) == {"A": (None, price, former_price, None)}
    assert plan.issues == []


@pytest.mark.parametrize(
    "csv_text",
    ["Price,Sale price\n40,50", "Price,Sale price,Sale end\n40,20,soon", "Price,Discount\n40,10%"],
)
def test_invalid_sale_price_is_reported_and_ignored(plan_metadata, csv_text):
    plan = plan_metadata("SKU," + csv_text.replace("\n", "\nA,"))
    assert plan.items[0].fields["price"] == "40.00"
    assert len(plan.issues) == 1


def test_new_price_clears_former_price(plan_metadata):
    assert {"price", "former_price"} <= plan_metadata("SKU,Price,Sale price\nA,40,\n").provided_fields


@pytest.mark.parametrize(
    ("csv_text", "stock"),
    [
        ("In stock?,Stock\n1,5", "5"),
        ("In stock?,Stock\n0,", "0"),
        ("Availability\nMade to order", "1"),
        ("Stock,Backorders allowed?\n0,notify", "1"),
        ("Status\nSold", "0"),
        ("Sold out\nyes", "0"),
    ],
)
def test_stock_is_parsed_from_availability_columns(plan_metadata, csv_text, stock):
    assert plan_metadata("SKU," + csv_text.replace("\n", "\nA,")).items[0].fields["stock"] == stock


def test_link_pattern_is_validated_and_url_encodes_values(plan_metadata):
    plan = plan_metadata("SKU,Slug\nA,ikat #1?\nB,\n", link_pattern="https://shop.example/{slug}")
    assert [item.fields.get("link") for item in plan.items] == [
        "https://shop.example/ikat%20%231%3F",
        None,
    ]
    for pattern in ("https://shop.example/{Handle}", "https://shop.example/", "javascript:{SKU}"):
        assert plan_metadata("SKU\nA\n", link_pattern=pattern).has_blocking_issues
