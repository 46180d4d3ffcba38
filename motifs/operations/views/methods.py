"""Admin pages for the retrieval methods: their indexes, their evaluations, and a side-by-side comparison."""

import base64

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from motifs import access
from motifs.core.errors import NotFoundError
from motifs.indexing import evaluations, index_requests
from motifs.models import Evaluation
from motifs.search import method_comparison, queries
from retrieval.decoding import WORKING_SIZE, encode_jpeg, shrink_image

# A report is one file, with its styles and plots inside, and no script.
_REPORT_CSP = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_ACTIONS = {
    "build": index_requests.request_build,
    "switch": index_requests.request_activation,
    "evaluate": evaluations.request_evaluation,
}


@require_safe
def list_methods(request: HttpRequest) -> HttpResponse:
    access.get_admin_viewer(request)
    method_statuses = index_requests.list_method_statuses()
    context = {
        "method_statuses": method_statuses,
        "is_busy": any(status.is_busy for status in method_statuses),
    }
    return render(request, "operations/method_list.html", context)


@require_POST
def run_method_action(request: HttpRequest, name: str) -> HttpResponse:
    access.get_admin_viewer(request)
    action = _ACTIONS.get(request.POST.get("action", ""))
    if action is None:
        raise NotFoundError("An index has no such action.")
    action(index_requests.get_method(name))
    return redirect("methods")


@require_http_methods(["GET", "POST"])
def delete_index(request: HttpRequest, name: str) -> HttpResponse:
    access.get_admin_viewer(request)
    method = index_requests.get_method(name)
    if request.method == "POST":
        index_requests.request_deletion(method)
        return redirect("methods")
    context = {
        "heading": f"Delete the index of “{method.title}”?",
        "warning": "The catalogue stays as it is. To use this method again, you must build its index again.",
        "submit_label": "Delete it",
    }
    return render(request, "web/form.html", context)


@require_safe
def show_evaluation_report(request: HttpRequest, name: str) -> HttpResponse:
    access.get_admin_viewer(request)
    for evaluation in Evaluation.objects.filter(method=name).exclude(report=""):
        return HttpResponse(evaluation.report, headers={"Content-Security-Policy": _REPORT_CSP})
    raise NotFoundError("This method has not been evaluated.")


@require_http_methods(["GET", "POST"])
def compare_methods(request: HttpRequest) -> HttpResponse:
    viewer = access.get_admin_viewer(request)
    context = {}
    if uploads := request.FILES.getlist("image"):
        image = queries.decode_uploaded_photo(uploads[0])
        photo = base64.b64encode(encode_jpeg(shrink_image(image, WORKING_SIZE))).decode()
        context = {"rows": method_comparison.compare_methods(viewer, image), "photo": photo}
    return render(request, "operations/method_comparison.html", context)
