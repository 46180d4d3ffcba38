"""Currency codes, symbols and precision."""

import pytest

from motifs.fields import prices


@pytest.mark.parametrize("code", ["EUR", "IDR", "HRK", "SVC", "XCG"])
def test_recent_code_in_column_name_is_currency(code):
    assert prices.parse_column_currency(f"price_{code.lower()}") == code


@pytest.mark.parametrize("name", ["price_esp", "price_old"])
def test_obsolete_or_unknown_code_in_column_name_is_not_currency(name):
    assert prices.parse_column_currency(name) == ""


@pytest.mark.parametrize(("text", "expected"), [("₺40", "TRY"), ("Rp 40", "IDR"), ("S/ 40", "PEN")])
def test_local_symbol_gives_currency(text, expected):
    assert prices.parse_price(text).currency == expected


@pytest.mark.parametrize("code", ["KWD", "IQD"])
def test_three_decimal_currency_is_ambiguous(code):
    with pytest.raises(prices.AmbiguousPriceError):
        prices.parse_price(f"1.250 {code}").resolve_amount("")
