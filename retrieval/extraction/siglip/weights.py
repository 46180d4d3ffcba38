"""Download SigLIP 2 and cache it with the ONNX export of each tower."""

from functools import partial
from pathlib import Path

from retrieval.extraction.model_files import PINNED_CHECKPOINTS, WEIGHTS_FILENAME, ModelFile
from retrieval.extraction.siglip import CHECKPOINT, REVISION
from retrieval.extraction.weights import create_atomically, ensure_model_file, is_verified, run_exporter

TITLE = "SigLIP 2"
TOKENIZER_FILE = "tokenizer.json"
MODEL_FILES = [ModelFile(CHECKPOINT, name) for name in PINNED_CHECKPOINTS[CHECKPOINT].sha256_by_filename]
TOWERS = IMAGE_TOWER, TEXT_TOWER = "image", "text"


def get_model_directory(cache_directory: Path) -> Path:
    return cache_directory / CHECKPOINT.replace("/", "--")


def get_onnx_path(tower: str, cache_directory: Path) -> Path:
    return (
        get_model_directory(cache_directory) / f"{tower}-{REVISION}-{ModelFile(CHECKPOINT).sha256[:12]}.onnx"
    )


def is_model_prepared(cache_directory: Path) -> bool:
    are_verified = all(
        is_verified(file, get_model_directory(cache_directory) / file.filename) for file in MODEL_FILES
    )
    return are_verified and all(get_onnx_path(tower, cache_directory).exists() for tower in TOWERS)


def prepare_model(cache_directory: Path) -> None:
    """Download and export any missing files.

    With a complete cache, this needs neither network access nor torch.
    """
    model_directory = get_model_directory(cache_directory)
    for file in MODEL_FILES:
        ensure_model_file(file, f"{TITLE} (Apache-2.0)", model_directory / file.filename)
    for tower in TOWERS:
        title = f"{TITLE}'s {tower} encoder"
        create_atomically(
            get_onnx_path(tower, cache_directory),
            partial(
                run_exporter,
                "retrieval.extraction.siglip.onnx_export:export_tower",
                title,
                tower,
                model_directory / WEIGHTS_FILENAME,
            ),
        )
