from decimal import Decimal

import pytest
from django.utils import translation

from motifs.browse.cards import format_price


@pytest.mark.parametrize(
    ("language", "amount", "currency", "expected"),
    [
        ("en", "125000.000", "INR", "₹1,25,000"),
        ("hi", "125000", "INR", "₹1,25,000"),
        ("en", "125000", "USD", "$125,000"),
        ("en", "12.500", "USD", "$12.50"),
        ("es", "12.500", "EUR", "12,50 €"),
        ("id", "450000", "IDR", "Rp450.000"),
        ("en", "1.125", "KWD", "KWD 1.125"),
        ("en", "5", "Rs.", "Rs.5"),
        ("es", "0", "", "0"),
    ],
)
def test_price_is_formatted_for_locale_without_rounding(language, amount, currency, expected):
    with translation.override(language):
        assert format_price(Decimal(amount), currency).replace("\N{NO-BREAK SPACE}", " ") == expected
