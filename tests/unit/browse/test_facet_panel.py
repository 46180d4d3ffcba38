from django.http import QueryDict
from hypothesis import given
from hypothesis import strategies as st

from motifs.access import COMMAND_LINE_VIEWER
from motifs.browse import facet_panel, filtering

FILTER_PARAMS = st.tuples(
    st.sampled_from(["style", "material", "q"]), st.text("aB&= é", min_size=1, max_size=3)
)


@given(st.lists(FILTER_PARAMS, max_size=5), FILTER_PARAMS)
def test_facet_option_toggles_its_filter_param(params, param):
    for cleaned_param in filtering.clean_filter_params([param]):
        option = facet_panel.build_option(
            filtering.FilterSet(COMMAND_LINE_VIEWER, filtering.clean_filter_params(params)), "", cleaned_param
        )
        toggled_filters = filtering.FilterSet(
            COMMAND_LINE_VIEWER, filtering.parse_filter_params(QueryDict(option.query))
        )
        assert facet_panel.build_option(toggled_filters, "", cleaned_param).is_selected != option.is_selected
