"""The admin's Status page, and the health check."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from motifs import access
from motifs.core import image_decoding
from motifs.core.errors import UnavailableError
from motifs.indexing import indexes, pipeline, siglip_embeddings
from motifs.jobs import broker, heartbeats
from motifs.operations import site_status
from motifs.web.decorators import visitor_view


@require_safe
def show_status(request: HttpRequest) -> HttpResponse:
    access.get_admin_viewer(request)
    return render(request, "operations/status.html", site_status.get_site_status())


@require_POST
def toggle_siglip(request: HttpRequest) -> HttpResponse:
    access.get_admin_viewer(request)
    if "on" in request.POST:
        siglip_embeddings.enable_siglip()
    else:
        siglip_embeddings.disable_siglip()
    return redirect("status")


@visitor_view
@never_cache
@require_safe
def check_health(request: HttpRequest) -> HttpResponse:
    indexes.get_fitted_model(indexes.get_active_index())
    if not broker.is_search_worker_responsive():
        raise UnavailableError("The search worker is not answering.")
    if heartbeats.is_warming_up():
        raise UnavailableError("The background worker is warming up the GPU.")
    image_decoding.check_decoder_health()
    return JsonResponse({"status": "ready", "pending": pipeline.count_pending_images()})
