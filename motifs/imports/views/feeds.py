"""Admin views for scheduled feed imports."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from motifs import access
from motifs.core.errors import NotFoundError
from motifs.imports import feeds
from motifs.imports.forms import FeedForm
from motifs.models import Feed


@require_http_methods(["GET", "POST"])
def list_or_create_feeds(request: HttpRequest) -> HttpResponse:
    access.get_admin_viewer(request)
    form = FeedForm(request.POST or None, initial=request.GET.dict())
    if form.is_valid():
        feeds.save_feed(
            form.cleaned_data["collection"], form.cleaned_data["address"], form.cleaned_data["hours"]
        )
        messages.success(request, "The feed is saved, and is being read now.")
        return redirect("feeds")
    saved_feeds = Feed.objects.select_related("collection").order_by("collection__name")
    now = timezone.now()
    context = {
        "form": form,
        "feeds": saved_feeds,
        "now": now,
        "is_busy": any(feed.due_at <= now for feed in saved_feeds),
    }
    return render(request, "imports/feeds.html", context, status=400 if form.errors else 200)


@require_POST
def control_feed(request: HttpRequest, collection_id: int, action: str) -> HttpResponse:
    viewer = access.get_admin_viewer(request)
    feed = Feed.objects.filter(collection=collection_id).first()
    if feed is None:
        raise NotFoundError("This collection has no feed.")
    if action == "preview":
        job = feeds.build_feed_job(viewer, feed)
        job.save()
        return redirect(job)
    if action == "run":
        feeds.schedule_feed_now(feed)
    elif action == "remove":
        feed.delete()
        messages.success(request, f"{feed} is no longer imported. Its records stay.")
    else:
        raise NotFoundError("A feed has no such action.")
    return redirect("feeds")
