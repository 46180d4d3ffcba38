"""The synchronous calls to the search worker, and the background job for occlusion maps."""

from typing import Any

from PIL import Image as Pillow

from motifs.celery import TaskName, app
from motifs.indexing import indexes, inference, siglip_embeddings
from motifs.jobs import broker
from motifs.jobs.scheduling import JobType
from motifs.models import JobName
from motifs.search import saliency_maps
from retrieval.methods import METHODS
from retrieval.regions import Box

OCCLUSION_MAP_JOB = JobType(
    JobName.COMPUTE_OCCLUSION_MAP,
    lambda: saliency_maps.get_pending_occlusion_maps().order_by("pk").values_list("pk", flat=True),
    saliency_maps.compute_occlusion_maps,
    on_failure=saliency_maps.mark_occlusion_map_failed,
).register()


@app.task(name=TaskName.WARM_UP, ignore_result=False)
def warm_up_models(method: str) -> None:
    inference.warm_up_for_queries(METHODS[method])


def _read_attached_image(task: Any, size: tuple[int, int]) -> Pillow.Image:
    return Pillow.frombytes("RGB", size, broker.pop_attachment(task.request.id))


@app.task(name=TaskName.EXTRACT_FEATURES, ignore_result=False, bind=True)
def extract_photo_features(
    task: Any, fit_key: tuple[int, str], size: tuple[int, int], box: Box | None
) -> dict[str, Any]:
    fitted_model = indexes.load_fitted_model(*fit_key)
    extractor = inference.get_extractor(fitted_model.method)
    return extractor.extract_query_features(
        _read_attached_image(task, size), fitted_model.codebook, box
    ).to_message()


@app.task(name=TaskName.ENCODE_PHOTO, ignore_result=False, bind=True)
def embed_photo(task: Any, size: tuple[int, int]) -> bytes | None:
    return siglip_embeddings.encode_image(_read_attached_image(task, size))


@app.task(name=TaskName.COMPUTE_ATTRIBUTION, ignore_result=False)
def compute_attribution_maps(query_image_id: int, image_id: int) -> dict[str, Any] | None:
    return saliency_maps.compute_attribution_maps(query_image_id, image_id)


@app.task(name=TaskName.ENCODE_TEXT, ignore_result=False)
def encode_text(text_query: str) -> bytes | None:
    return siglip_embeddings.encode_text(text_query)
