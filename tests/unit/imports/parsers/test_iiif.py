import io
import json

import pytest

from motifs.imports.options import ImportOptions
from motifs.imports.plan import PlanningError
from motifs.imports.planning import build_plan
from motifs.imports.sources.fetching import FetchError, build_largest_image_url, fetch_file


def build_v3_manifest(url, *bodies, **properties):
    canvases = [{"items": [{"items": [{"motivation": "painting", "body": body}]}]} for body in bodies]
    return {"id": url, "type": "Manifest", "items": canvases, **properties}


def encode_json(document):
    return json.dumps(document).encode()


def test_v3_manifest_is_parsed(plan_metadata):
    image = {"id": "https://example.org/front.png", "type": "Image"}
    image_with_service = image | {
        "service": [{"id": "https://example.org/iiif/back/", "type": "ImageService3"}]
    }
    document = build_v3_manifest(
        "https://example.org/1",
        {"type": "Choice", "items": [image, {"id": "https://example.org/x-ray.png", "type": "Image"}]},
        image_with_service,
        {"id": "https://example.org/film.mp4", "type": "Video"},
        label={"es": ["Túnica"], "en": ["Tunic"]},
        summary={"none": ["<p>Wool &amp; <b>cotton</b><script>alert(1)</script></p>"]},
        requiredStatement={"label": {"en": ["Attribution"]}, "value": {"en": ["A museum"]}},
        homepage=[{"id": "https://example.org/tunic"}],
        metadata=[{"label": {"en": ["Loom"]}, "value": {"en": ["backstrap", "staked"]}}],
    )
    [item] = plan_metadata(encode_json(document), name="manifest.json").items
    assert item.key == "https://example.org/1"
    assert item.extra["Loom"] == "backstrap; staked"
    assert item.fields == {
        "title": "Tunic",
        "description": "Wool & cotton",
        "credit": "A museum",
        "link": "https://example.org/tunic",
    }
    assert [(file.name, file.location) for file in item.files] == [
        ("front.png", "https://example.org/front.png"),
        ("back.jpg", "https://example.org/iiif/back/info.json"),
    ]


def test_v2_manifest_is_parsed(plan_metadata):
    service = {"@id": "https://example.org/iiif/a", "profile": "http://iiif.io/api/image/2/level1.json"}
    resource = {"@id": "https://example.org/small.jpg", "@type": "dctypes:Image", "service": service}
    document = {
        "@id": "https://example.org/2",
        "@type": "sc:Manifest",
        "label": "T.12",
        "license": "https://example.org/licence",
        "metadata": [
            {
                "label": "Title",
                "value": [{"@value": "Kain", "@language": "id"}, {"@value": "Cloth", "@language": "en"}],
            },
            {"label": "Date", "value": "<span>1920s</span>"},
        ],
        "sequences": [{"canvases": [{"images": [{"motivation": "sc:painting", "resource": resource}]}]}],
    }
    [item] = plan_metadata(encode_json(document), name="manifest.json").items
    assert item.fields == {
        "title": "Cloth",
        "date": "1920s",
        "year_from": "1920",
        "year_to": "1929",
        "rights": "https://example.org/licence",
    }
    assert item.extra["Manifest title"] == "T.12"
    assert [file.location for file in item.files] == ["https://example.org/iiif/a/info.json"]


def test_collections_are_traversed_once_and_missing_member_is_reported(server):
    first, second = (
        server.add_route(path, encode_json(build_v3_manifest(server.url + path))) for path in ("/1", "/2")
    )
    inner = {
        "@type": "sc:Collection",
        "manifests": [{"@id": first}, {"@id": second}],
        "collections": [{"@id": server.url + "/top"}],
    }
    members = [
        {"id": member_url}
        for member_url in (first, server.url + "/lost", server.add_route("/inner", encode_json(inner)))
    ]
    url = server.add_route(
        "/top", encode_json({"id": server.url + "/top", "type": "Collection", "items": members})
    )
    with pytest.raises(PlanningError, match="private address"):
        build_plan(url, ImportOptions())
    plan = build_plan(url, ImportOptions(allow_private=True))
    assert [item.key for item in plan.items] == [first, second]
    assert list(map(str, plan.issues)) == [f"{server.url}/lost: The server answered 404 Not Found."]
    assert plan.is_incomplete
    assert len(server.requests) == 5


def test_info_json_is_fetched_before_image(server):
    info = server.add_route(
        "/a/info.json", encode_json({"@context": "http://iiif.io/api/image/3/context.json"})
    )
    server.add_route("/a/full/max/0/default.jpg", b"image")
    fetch_file(info, buffer := io.BytesIO(), allow_private=True)
    assert buffer.getvalue() == b"image"
    with pytest.raises(FetchError, match="IIIF document"):
        fetch_file(server.add_route("/b/info.json", b"[]"), io.BytesIO(), allow_private=True)


@pytest.mark.parametrize(
    ("level", "limits", "size"),
    [
        (1, {}, "full"),
        (1, {"maxWidth": 9000}, "full"),
        (1, {"maxWidth": 1000}, "500,"),
        (2, {"maxArea": 2_000_000}, "1000,"),
        (0, {"maxWidth": 1000}, "250,"),
    ],
)
def test_v2_image_size_respects_server_limits(level, limits, size):
    profile = [f"http://iiif.io/api/image/2/level{level}.json", limits]
    info = {"width": 2000, "height": 4000, "profile": profile, "sizes": [{"width": 250}, {"width": 1000}]}
    assert (
        build_largest_image_url("https://example.org/a/info.json", info)
        == f"https://example.org/a/full/{size}/0/default.jpg"
    )


@pytest.mark.parametrize(
    ("kind", "profile", "size"),
    [("", ["http://iiif.io/api/image/2/level0.json"], "512,"), ("ImageService3", "level0", "512,256")],
)
def test_level_0_uses_listed_size_and_service_id(kind, profile, size):
    sizes = [{"width": 512, "height": 256}, {"width": 128, "height": 64}]
    info = {"id": "https://cdn.example/b/", "type": kind, "profile": profile, "sizes": sizes}
    url = build_largest_image_url("https://example.org/a/info.json", info | {"width": 2000, "height": 1000})
    assert url == f"https://cdn.example/b/full/{size}/0/default.jpg"


def test_plain_summary_is_preserved_and_empty_motivation_is_accepted(plan_metadata):
    text = "See <b>?id=3&region=java &amp; more"
    document = build_v3_manifest(
        "https://example.org/1", {"id": "https://example.org/a.jpg"}, summary={"en": [text]}
    )
    document["items"][0]["items"][0]["items"][0]["motivation"] = ""
    [item] = plan_metadata(encode_json(document), name="manifest.json").items
    assert item.fields["description"] == text
    assert [file.name for file in item.files] == ["a.jpg"]
