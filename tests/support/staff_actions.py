"""Actions of curators and admins that the tests of several features share."""

import re

from django.test import Client

from motifs.access import COMMAND_LINE_VIEWER
from motifs.models import ImportJob, User
from motifs.review import duplicates
from tests.support.actions import (
    build_upload,
    wait_for_import,
)
from tests.support.helpers import (
    wait_until,
)


def upload_drafts(client, photos, path="/drafts/", **fields):
    files = [build_upload(content, name) for name, content in photos.items()]
    response = client.post(path, {"upload": "a" * 31 + str(len(photos)), "files": files, **fields})
    return wait_for_import(ImportJob.objects.get(pk=re.search(r"\d+", response.url)[0]))


def get_duplicate_pairs(collection):
    wait_until(lambda: not duplicates.request_comparisons())
    pairs = duplicates.get_open_pairs(COMMAND_LINE_VIEWER).filter(newer__item__collection=collection)
    return {
        pair.newer.name: pair
        for pair in pairs
        if pair.older.item.collection != collection and pair.is_same_instance
    }


def parse_secret(page):
    return re.search(r'id="secret">(?:http://testserver)?([^<]+)', page.text)[1]


def create_token_client(admin, username):
    form = {"name": "Sync", "user": User.objects.get(username=username).pk}
    return Client(headers={"Authorization": f"Bearer {parse_secret(admin.post('/tokens/', form))}"})
