from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motifs.fields.cell_values import parse_link, parse_stock
from motifs.fields.prices import parse_price

deterministic_settings = settings(derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.250,50 €"], {}, ("1250.50", "EUR")),
        (["₹1,25,000/-"], {}, ("125000.00", "INR")),
        (["Rp 250.000"], {}, ("250000.00", "IDR")),
        (["CHF 1'250.5"], {}, ("1250.50", "CHF")),
        (["Rs.1,200"], {"currency": "inr"}, ("1200.00", "INR")),
        (["£40"], {"currency": "USD"}, ("40.00", "GBP")),
        (["$40"], {}, ("40.00", None)),
        (["１２．５"], {}, ("12.50", None)),
        (["1.234", "12,50"], {}, ("1234.00", None)),
        (["1.234", "12.50"], {}, ("1.234", None)),
        (["1,234"], {"decimal": "."}, ("1234.00", None)),
        (["-5"], {}, (None, None)),
        (["10-20"], {}, (None, None)),
    ],
)
def test_price_and_currency_are_parsed(plan_metadata, cells, options, expected):
    plan = plan_metadata("id;price\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)), **options)
    assert (plan.items[0].fields.get("price"), plan.items[0].fields.get("currency")) == expected
    assert not plan.has_blocking_issues


def test_ambiguous_prices_are_reported(plan_metadata):
    assert list(map(str, plan_metadata("id;price\n1;1.234\n").issues)) == [
        'Row 2: The price "1.234" could be 1.234 or 1234.00. Say whether the decimal mark is "." or ",".'
    ]
    [issue] = plan_metadata("id;price\n1;$4\n2;$5\n").issues
    assert "several currencies" in issue.message


@deterministic_settings
@given(st.integers(0, 10**11), st.sampled_from([",.", ".,", " ,", "'."]))
def test_price_with_cents_parses_without_decimal_option(cents, separators):
    amount = Decimal(cents) / 100
    assert (
        parse_price(f"{amount:,.2f}".translate(str.maketrans(",.", separators))).resolve_amount("")
        == f"{amount:.2f}"
    )


def test_stock_and_link_cells_are_parsed():
    cells = ["In stock", "SOLD OUT", "out_of_stock", "true", "False", "3.0", "1,200", "-2", "2.5", "(2)"]
    assert list(map(parse_stock, cells)) == ["1", "0", "0", "1", "0", "3", "1200", "0", "", "0"]
    links = ["www.example.org/a b", "ftp://example.org", "http://", "http://[", "data:text/html,x"]
    assert list(map(parse_link, links)) == ["https://www.example.org/a%20b", "", "", "", ""]


def test_years_motifs_html_and_header_currency_are_parsed(plan_metadata):
    plan = plan_metadata(
        "id;date;year from;year to;tags;Body (HTML);Price (€)\n"
        '1;19th century;1820;1830;bird, fish,bird;"<p>Silk &amp; gold</p><p>Warp</p>";5\n'
        "2;1900;0;0\n3;;1900;1800\n"
    )
    assert plan.items[0].fields == {
        "identifier": "1",
        "date": "19th century",
        "year_from": "1820",
        "year_to": "1830",
        "motifs": "bird; fish",
        "description": "Silk & gold\nWarp",
        "price": "5.00",
        "currency": "EUR",
    }
    assert [item.fields.get("year_to") for item in plan.items[1:]] == ["1900", None]
    assert [issue.row for issue in plan.issues] == [4]


def test_incomplete_year_range_is_ignored(plan_metadata):
    plan = plan_metadata(
        "id,date,beginyear,endyear\n1,,1500,1550\n2,16th century,,1550\n3,,,1550\n4,,0,1550\n"
    )
    years = [(item.fields.get("year_from"), item.fields.get("year_to")) for item in plan.items]
    assert years == [("1500", "1550"), ("1500", "1599"), (None, None), (None, None)]
    assert [issue.row for issue in plan.issues] == [4, 5]
    assert plan.items[2].extra == {"endyear": "1550"}


def test_public_domain_flag_sets_rights(plan_metadata):
    plan = plan_metadata("id,Is Public Domain,Rights\n1,True,\n2,False,\n3,True,CC0\n")
    assert [item.fields.get("rights") for item in plan.items] == ["Public domain", None, "CC0"]


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("<p>Dyed &amp; washed.</p>\n\\n<ul><li>Silk</li></ul>", "Dyed & washed.\nSilk"),
        ("<table><tr><td>Width</td><td>90</td></tr></table><style>p {}</style>", "Width 90"),
        ("Warp < weft, see ?id=3&region=java", "Warp < weft, see ?id=3&region=java"),
        ("Signed <a weaver>", "Signed <a weaver>"),
    ],
)
def test_html_descriptions_are_converted_and_plain_text_is_preserved(plan_metadata, cell, text):
    assert plan_metadata(f'id,description\n1,"{cell}"\n').items[0].fields["description"] == text


@pytest.mark.parametrize("cell", ["1,500", "1 500", "1.500", "1500.0"])
def test_year_accepts_number_formatting(plan_metadata, cell):
    plan = plan_metadata(f"id;date;beginyear;endyear\n1;{cell};;\n2;;{cell};1550\n")
    assert [item.fields["year_from"] for item in plan.items] == ["1500", "1500"]
