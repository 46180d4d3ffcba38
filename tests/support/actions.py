"""Helpers that perform user actions and parse the resulting pages."""

import html
import re

from django.core.files.uploadedfile import SimpleUploadedFile

from motifs.access import COMMAND_LINE_VIEWER
from motifs.history import item_values
from motifs.imports import import_jobs, pipeline, progress
from motifs.imports.options import ImportOptions
from motifs.models import ImportJob, Item
from tests.support.helpers import get_cloth_samples, wait_until

PUBLIC_SAMPLES = get_cloth_samples(45)
SAMPLE_ITEMS_CSV = """\
id,title,style,motifs,technique,material,region,date
1,Túnica with felines,Wari,feline; bird,Tapestry,"Cotton, camelid hair",Peru,650–1000
2,Embroidered mantle,Paracas,bird,Embroidery,camelid hair,Peru,100 BCE–100 CE
3,Feathered panel,wari,,,"Feathers (macaw, parrot); cotton",Peru,7th century
4,Łowicz apron,,,Weaving,Wool,Poland,1890
"""


def wait_for_import(job):
    wait_until(lambda: job.refresh_from_db() or job.state != ImportJob.State.RUNNING)
    return job


def build_import_job(
    source, name="Trial", publish=False, withhold_missing=False, follow_price=False, **options
):
    """Returns an unsaved job. `options` are named like the command's flags."""
    job = import_jobs.build_import_job(
        COMMAND_LINE_VIEWER, str(source), name, ImportOptions.from_json(options), publish
    )
    job.withhold_missing = withhold_missing
    job.follow_price |= follow_price
    return job


def start_import(source, *arguments, **options):
    job = build_import_job(source, *arguments, **options)
    pipeline.run_import(job)
    return job


def run_import(source, *arguments, **options):
    return wait_for_import(start_import(source, *arguments, **options))


def get_entry_counts(job):
    return {state: count for state, count in progress.get_import_progress(job).counts.items() if count}


def build_upload(content, name="photo.jpg"):
    return SimpleUploadedFile(name, content)


def post_api_search(client, *photos, **fields):
    return client.post("/api/search", {"image": [build_upload(photo) for photo in photos], **fields})


def post_api_feedback(client, response_body, **judgments):
    return client.post(
        f"/api/sessions/{response_body['session']}/feedback", judgments, content_type="application/json"
    )


def get_result_files(response_body):
    return [result["file"] for result in response_body["results"]]


def get_result_item_ids(response_body):
    return [result["item"] for result in response_body["results"]]


def parse_item_ids(page):
    return [int(item) for item in re.findall(r'class="face" href="/items/(\d+)', page.text)]


def parse_checked_ids(page, name):
    return {int(item) for item in re.findall(rf'name="{name}" value="(\d+)" checked', page.text)}


def get_stored_values(item):
    return item_values.get_item_values(Item.objects.get(pk=item.pk))


def open_editor(client, item):
    """Returns a function that submits the form as it was opened, with these fields changed."""
    url = f"/items/{item.pk}/edit"
    base_values = html.unescape(re.search(r'name="seen" value="([^"]*)"', client.get(url).text)[1])
    current_values = get_stored_values(item)
    return lambda **changes: client.post(url, current_values | {"seen": base_values} | changes)


def get_last_change_url(client):
    return re.search(r'href="(/changes/\d+)"', client.get("/changes/").text)[1]


def parse_facet_counts(page):
    matches = re.findall(r">([^<]+)</span> <small>([\d,]+)</small>", page.text)
    return {html.unescape(label): int(count.replace(",", "")) for label, count in matches}
