"""Serialise a file's location for the database, as a URL or a JSON list."""

import json
from typing import NamedTuple

# A URL with this suffix is a IIIF image service, which is resolved to an image URL when it is fetched.
INFO_SUFFIX = "/info.json"


class DirectoryFile(NamedTuple):
    root: str
    path: str
    allow_outside_links: bool


class ArchiveMember(NamedTuple):
    archive: str
    member: str
    # Index among the members with this name, since a ZIP archive may contain duplicates.
    occurrence: int


def serialize_location(location: DirectoryFile | ArchiveMember) -> str:
    # JSON's ASCII escapes preserve names that are not valid UTF-8.
    return json.dumps(["file" if isinstance(location, DirectoryFile) else "zip", *location])


def parse_location(location: str) -> DirectoryFile | ArchiveMember:
    kind, *parts = json.loads(location)
    return DirectoryFile(*parts) if kind == "file" else ArchiveMember(*parts)
