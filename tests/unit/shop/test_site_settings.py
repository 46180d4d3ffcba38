from hypothesis import given, seed, settings
from hypothesis import strategies as st

from motifs.shop import site_settings


@seed(1)
@settings(max_examples=40, deadline=None, database=None)
@given(st.binary(min_size=3, max_size=3))
def test_any_accent_meets_minimum_contrast(levels):
    shade = site_settings.darken_for_contrast(f"#{levels.hex()}")

    contrast = (site_settings._compute_luminance(site_settings.DARKEST_BACKGROUND) + 0.05) / (
        site_settings._compute_luminance(shade) + 0.05
    )
    assert contrast >= 4.5
    assert site_settings.darken_for_contrast(shade) == shade
