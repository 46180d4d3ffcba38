from hypothesis import given
from hypothesis import strategies as st

from motifs.core.errors import MotifsError
from motifs.publishing import iiif_image


def test_accepted_iiif_size_never_upscales_region():
    number = st.integers(0, 9000)
    forms = st.sampled_from(["max", "{0},", ",{1}", "{0},{1}", "!{0},{1}", "pct:{2}"])

    @given(st.tuples(st.integers(1, 9000), st.integers(1, 9000)), forms, number, number, st.integers(0, 120))
    def check_size(region, form, width, height, percent):
        try:
            size = iiif_image.parse_size(form.format(width, height, percent), region)
        except MotifsError:
            assert form != "max"
        else:
            assert 0 < size[0] <= min(region[0], iiif_image.MAX_OUTPUT_SIZE)
            assert 0 < size[1] <= min(region[1], iiif_image.MAX_OUTPUT_SIZE)

    check_size()
