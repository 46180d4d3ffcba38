import pytest

from motifs.core.errors import MotifsError
from motifs.core.origins import parse_origin

SHOP_ORIGIN = "https://shop.example"


def test_parse_origin_normalizes_urls_and_rejects_invalid_ones():
    for url in ("shop.example", "HTTPS://Shop.Example:443/products/1?x", f"{SHOP_ORIGIN}/"):
        assert parse_origin(url) == SHOP_ORIGIN
    assert parse_origin("http://bücher.example:8080") == "http://xn--bcher-kva.example:8080"
    for invalid_url in (
        "*",
        "https://*.example",
        "ftp://a",
        "https://a;b",
        "https://a:b",
        "me@shop.example",
        "",
    ):
        with pytest.raises(MotifsError):
            parse_origin(invalid_url)
