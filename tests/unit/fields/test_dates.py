import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motifs.fields.dates import parse_years

deterministic_settings = settings(derandomize=True, deadline=None, database=None)

EXPECTED_YEARS = {
    "1962": (1962, 1962),
    "c. 1100–1400": (1100, 1400),
    "c.1100–1400 A.D.": (1100, 1400),
    "300–100 BCE": (-300, -100),
    "200 B.C. – A.D. 600": (-200, 600),
    "350 BCE–60 CE": (-350, 60),
    "1850–75": (1850, 1875),
    "1895–05": (1895, 1905),
    "1920s": (1920, 1929),
    "1920s-30s": (1920, 1939),
    "1800s-early 1900s": (1800, 1932),
    "19th century": (1800, 1899),
    "19th c.": (1800, 1899),
    "nineteenth century": (1800, 1899),
    "siglo XIX": (1800, 1899),
    "first half of the 19th century": (1800, 1849),
    "mid to late 19th century": (1833, 1899),
    "late 16th–17th century": (1567, 1699),
    "5th–2nd century BCE": (-500, -101),
    "1st century BCE–2nd century CE": (-100, 199),
    "2nd millennium BC": (-2000, -1001),
    "before 1600": (1500, 1599),
    "1460–1632 (radiocarbon date, 95% probability)": (1460, 1632),
    "Edo period (1615–1868)": (1615, 1868),
    "AH 1200 (1785)": (1785, 1785),
    "2019-03-14": (2019, 2019),
    "2019-03": (2019, 2019),
    "01/02/2024": (2024, 2024),
    "March 14th, 1921": (1921, 1921),
    "12 May 1921": (1921, 1921),
    "-300": (-300, -300),
    "2. Hälfte 19. Jh.": (1850, 1899),
    "1. Viertel des 20. Jahrhunderts": (1900, 1924),
    "letztes Drittel 18. Jh.": (1767, 1799),
    "2. H. 19. Jh.": (1850, 1899),
    "18./19. Jh.": (1700, 1899),
    "Ende 19. - Anfang 20. Jh.": (1867, 1932),
    "1. Jh. v. Chr.": (-100, -1),
    "um 1900": (1900, 1900),
    "vor 1900": (1800, 1899),
    "first third of the 18th century": (1700, 1732),
    "third quarter of the 19th century": (1850, 1874),
    "second or third quarter of the 19th century": (1825, 1874),
    "last quarter 19th century-first quarter 20th century": (1875, 1924),
    "late 19th or early 20th century": (1867, 1932),
    "mid-19th century": (1833, 1866),
    "C19": (1800, 1899),
    "3rd-4th century AD": (200, 399),
    "twenty-first century": (2000, 2099),
    "2e moitié du XIXe siècle": (1850, 1899),
    "premier quart du 20e siècle": (1900, 1924),
    "fin XVIIIe - début XIXe siècle": (1767, 1832),
    "XIXe s.": (1800, 1899),
    "segunda mitad del siglo XIX": (1850, 1899),
    "tercer cuarto del s. XVIII": (1750, 1774),
    "siglos XVIII-XIX": (1700, 1899),
    "finales del siglo XIX": (1867, 1899),
    "XIX secolo": (1800, 1899),
    "tweede helft 19de eeuw": (1850, 1899),
    "derde kwart 18e eeuw": (1750, 1774),
    "abad ke-19": (1800, 1899),
    "paruh pertama abad ke-20": (1900, 1949),
    "awal abad XX": (1900, 1932),
    "1920er Jahre": (1920, 1929),
    "années 1920": (1920, 1929),
    "década de 1920": (1920, 1929),
    "jaren 1920": (1920, 1929),
    "tahun 1920-an": (1920, 1929),
    "1900er Jahre": (1900, 1909),
    "1800-talet": (1800, 1899),
    "192-": (1920, 1929),
    "[192-?]": (1920, 1929),
    "192u": (1920, 1929),
    "192X": (1920, 1929),
    "192?": (1920, 1929),
    "190X": (1900, 1909),
    "[18--]": (1800, 1899),
    "18uu": (1800, 1899),
    "19XX": (1900, 1999),
    "20XX": (2000, 2099),
    "192X/193X": (1920, 1939),
    "1950-XX-XX": (1950, 1950),
    "1920~/1930?": (1920, 1930),
    "../1950": (1850, 1950),
    "[not before 1900]": (1900, 2000),
    "between 1850 and 1875": (1850, 1875),
    "c.1786-9": (1786, 1789),
    "c. 1500/1550": (1500, 1550),
    "Second Empire, 19th century": (1800, 1899),
    "Louis XIV - 17th century": (1600, 1699),
    "1950, no. 123": (1950, 1950),
    "Dynasty 18, ca. 1400 BC": (-1400, -1400),
    "Tang dynasty 618-907": (618, 907),
    "Nasca 3, 100-300": (100, 300),
    "50-200": (50, 200),
    "c. 800": (800, 800),
    "12. März 1921": (1921, 1921),
    "3-5 May 1921": (1921, 1921),
    "1950, 120 x 240 cm": (1950, 1950),
    "5 de mayo de 1921": (1921, 1921),
    "1950.12.345": None,
    "Shelf 120": None,
    "1950, negative 123": None,
    "1900-1850": None,
    "años 20": None,
    "turn of the 20th century": None,
    "1318 H": None,
    "19thC": (1800, 1899),
    "18e of 19e eeuw": (1700, 1899),
    "3/4 of 19th century": (1800, 1899),
    "1.200 v. Chr.": (-1200, -1200),
    "": None,
    "n.d.": None,
    "01/02/24": None,
    "18th Dynasty": None,
    "43538": None,
    "2500 BP": None,
}


@pytest.mark.parametrize("text", EXPECTED_YEARS)
def test_parse_years_returns_expected_range(text):
    assert parse_years(text) == EXPECTED_YEARS[text]


def test_float_year_and_trailing_fraction_are_parsed():
    assert parse_years("1900.0") == (1900, 1900)
    assert parse_years("20th century, second half") == (1950, 1999)


@deterministic_settings
@given(
    st.lists(st.sampled_from([*" ".join(EXPECTED_YEARS).split(), "-", "0", "²", "٣", "("])).map(" ".join)
    | st.text()
)
def test_any_text_returns_ordered_range_or_none(text):
    years = parse_years(text)
    assert years is None or years[0] <= years[1] <= 2200


@deterministic_settings
@given(
    st.sampled_from([text for text, years in EXPECTED_YEARS.items() if years and text[0] not in "-."]),
    st.integers(1, 9999),
)
def test_inventory_number_suffix_does_not_change_years(text, number):
    assert parse_years(f"{text}, inv. {number}") == EXPECTED_YEARS[text]
