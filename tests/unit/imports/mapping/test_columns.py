import pytest

from motifs.imports.mapping.columns import map_columns
from motifs.imports.options import ImportOptions

HEADERS = {
    "Dublin Core": "dc:identifier=identifier|dc.title=title|dcterms:creator=maker"
    "|Dublin Core:Subject=motifs|dc:coverage=region"
    "|dc.description[en]=description|dc:date=date|dc:rights=rights|dc:format=extra",
    "Met": "Object ID=extra|Object Number=identifier|Object Name=object_type|Title=title"
    "|Period=extra|Object Date=date|Culture=culture|Country=region|Tags=motifs|Rights and Reproduction=rights"
    "|Artist Display Name=maker|Object Begin Date=year_from|Object End Date=year_to|Medium=material"
    "|Credit Line=credit|Link Resource=link|primaryImage=image|primaryImageSmall=extra"
    "|additionalImages=image",
    "Spanish": "id_objeto=identifier|titulo_original=title|Técnica=technique|fecha_descarga=extra"
    "|fecha_objeto=date|País=region|url_objeto=link|url_imagen=image|url_imagen_miniatura=extra",
    "Cleveland": "id=extra|accession_number=identifier|creation_date=date|url=link|image_web=image"
    "|share_license_status=rights|has_image=extra|measurements=dimensions",
    "V&A": "accessionNumber=identifier|systemNumber=extra|objectType=object_type|_primaryTitle=title"
    "|_primaryPlace=region|_primaryMaker__name=maker|_primaryDate=date|_sampleStyle=style",
    "Shopify": "Handle=extra|Body (HTML)=description|Variant SKU=identifier|Variant Price=price"
    "|Variant Compare At Price=former_price|Variant Inventory Qty=stock|Image Src=image|Image Position=extra",
    "WooCommerce": "ID=extra|SKU=identifier|Name=title|In stock?=stock|Stock=stock|Regular price=price"
    "|Images=image|External URL=link",
    "numbered images": "Photo 1=image|Photo 2=image|price_inr=price",
}


@pytest.mark.parametrize("system", HEADERS)
def test_common_headers_map_to_fields(system):
    expected = dict(pair.split("=") for pair in HEADERS[system].split("|"))
    mapping = map_columns({name: ["40" if "price" in name else "x"] for name in expected}, ImportOptions())
    assert {column.name: column.target_field for column in mapping.describe_columns()} == expected


def test_empty_column_is_skipped_and_image_column_is_detected_by_values():
    mapping = map_columns(
        {"Title": [], "Name": ["Ikat"], "url": ["https://example.org/a.jpg?v=1"]}, ImportOptions()
    )
    assert mapping.target_fields == {"Name": "title", "url": "image"}


def test_explicit_mapping_overrides_and_unmapped_columns_become_extra(plan_metadata):
    plan = plan_metadata(
        "id,Title,Pola,Cost,Country,Region,Box,Box\n1,Cloth,Kawung,5,Peru,South Coast,7,8\n",
        columns={"pola": "title", "Cost": "ignore"},
    )
    assert plan.items[0].fields == {"identifier": "1", "title": "Kawung", "region": "South Coast, Peru"}
    assert plan.items[0].extra == {"Title": "Cloth", "Box": "7", "Box (2)": "8"}
    assert plan.columns[2].name == "Pola"
    assert plan.columns[2].target_field == "title"
    assert plan.columns[2].samples == ["Kawung"]


@pytest.mark.parametrize(
    ("name", "value", "target_field"),
    [
        ("Website Link", "https://shop.example/a", "link"),
        ("web_url", "https://shop.example/a", "link"),
        ("accessionnum", "1950.1", "identifier"),
        ("dateText", "c. 1786", "date"),
        ("creator.full_name", "Workshop", "maker"),
        ("artist_title", "Workshop", "maker"),
        ("medium_display", "Silk", "material"),
        ("images.image_url", "https://example.org/Image.aspx?n=1", "image"),
        ("Repro", "https://example.org/iiif/a/full/max/0/default.jpg", "image"),
        ("Discounted Price", "25", "sale_price"),
        ("MRP", "40", "price"),
        ("Website Link", "yes", "extra"),
        ("Image", "true", "extra"),
        ("artist_url", "https://example.org/a", "extra"),
        ("Artist Begin Date", "1850", "extra"),
        ("Date acquired", "1950", "extra"),
        ("date_created", "2020-01-01 10:00", "extra"),
        ("endyear", "1550", "extra"),
        ("Cost price", "10", "extra"),
        ("Price (wholesale)", "10", "extra"),
        ("Status", "On view", "extra"),
        ("Published", "Journal 12, 1950", "extra"),
    ],
)
def test_target_field_depends_on_header_and_values(name, value, target_field):
    assert map_columns({name: [value]}, ImportOptions()).describe_columns()[0].target_field == target_field


def test_more_specific_header_takes_precedence():
    samples = {"id": ["7"], "accessionnum": ["1.2"], "Page Title": ["Buy"], "Product Name": ["Scarf"]}
    samples |= {"attribution": ["Workshop"], "creditline": ["Gift"]}
    samples |= {"Price (tax excl.)": ["10"], "Price (tax incl.)": ["12"]}
    assert map_columns(samples, ImportOptions()).target_fields == {
        "accessionnum": "identifier",
        "Product Name": "title",
        "attribution": "maker",
        "creditline": "credit",
        "Price (tax incl.)": "price",
    }


def test_maker_life_dates_are_not_mapped_to_item_years(plan_metadata):
    [item] = plan_metadata(
        "id,Artist,Nationality,BeginDate,EndDate,Date\n1,Workshop,Peru,1841,1918,1896\n"
    ).items
    assert item.fields["year_from"] == "1896"
    assert item.fields["year_to"] == "1896"


def test_one_image_size_and_all_view_columns_are_mapped():
    sizes = {name: [f"https://example.org/{name}.jpg"] for name in ("thumb", "large", "print")}
    assert map_columns(sizes, ImportOptions()).get_columns_for("image") == ["large"]
    views = {"Main Image URL": ["https://example.org/a"], "Additional Images": ["https://example.org/b.jpg"]}
    assert map_columns(views, ImportOptions()).get_columns_for("image") == list(views)


@pytest.mark.parametrize("names", ["Subject,Subject", "Subject_1,Subject_2", "dc.subject[],dc.subject[en]"])
def test_repeated_and_numbered_columns_are_concatenated(plan_metadata, names):
    [item] = plan_metadata(f'id,{names}\n1,"bird, fish",vine\n').items
    assert item.fields["motifs"] == "bird; fish; vine"


def test_unmapped_columns_with_recognized_values_are_reported(plan_metadata):
    plan = plan_metadata(
        "id,Seite,VK,Entstehung,Cost,Shelf\n1,https://example.org/a,40 €,um 1900,10 €,1200\n"
    )
    assert [column.guessed_type for column in plan.columns] == ["", "link", "price", "date", "", ""]
    assert [issue.message.split('"')[1] for issue in plan.issues] == ["Seite", "VK", "Entstehung"]
