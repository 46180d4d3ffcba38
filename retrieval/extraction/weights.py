"""Download each backbone's weights, and cache them with their ONNX export."""

import hashlib
import pickle
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from filelock import FileLock

from retrieval.extraction.backbone_config import BackboneConfig
from retrieval.extraction.model_files import ModelFile
from retrieval.extraction.specs import DescriptorSpec, ExtractionSpec

HUB_TIMEOUT_SECONDS = 10
_EXPORTER = "retrieval.extraction.torch_modules.onnx_export"
_CALL_BY_NAME = (
    "import pickle, pkgutil, sys; pkgutil.resolve_name(sys.argv[1])(*pickle.load(sys.stdin.buffer))"
)


class WeightsError(RuntimeError):
    """A download or export failed. The message is one sentence that states the remedy."""


def get_weights_path(backbone: BackboneConfig, cache_directory: Path) -> Path:
    return cache_directory / f"{backbone.checkpoint.replace('/', '--')}.safetensors"


def get_onnx_path(backbone: BackboneConfig, cache_directory: Path) -> Path:
    """The name includes the hash of the weights, so that an export of other weights is never reused."""
    return cache_directory / f"{backbone.key}-{ModelFile(backbone.checkpoint).sha256[:12]}.onnx"


def get_onnx_paths(spec: DescriptorSpec, cache_directory: Path) -> dict[str, Path]:
    """Return the ONNX path of each module that `spec` runs, by module name."""
    backbone_paths = {backbone.name: get_onnx_path(backbone, cache_directory) for backbone in spec.networks}
    return backbone_paths | {
        name: _get_pooling_directory(spec, cache_directory) / f"{name}.onnx" for name in spec.pooling_modules
    }


def _get_pooling_directory(spec: DescriptorSpec, cache_directory: Path) -> Path:
    return cache_directory / f"pooling-{spec.key}"


def prepare_models(method: ExtractionSpec, cache_directory: Path) -> None:
    """Download and export any missing files.

    With a complete cache, this needs neither network access nor torch.
    """
    spec = method.descriptor
    for backbone in spec.networks:
        prepare_backbone(backbone, cache_directory)
    if spec.pooling_modules:
        create_atomically(
            _get_pooling_directory(spec, cache_directory),
            partial(run_exporter, f"{_EXPORTER}:export_pooling", "pooling", spec, None),
        )


def prepare_backbone(backbone: BackboneConfig, cache_directory: Path) -> None:
    weights_path = get_weights_path(backbone, cache_directory)
    ensure_model_file(ModelFile(backbone.checkpoint), f"{backbone.title} ({backbone.licence})", weights_path)
    create_atomically(
        get_onnx_path(backbone, cache_directory),
        partial(run_exporter, f"{_EXPORTER}:export_network", backbone.title, backbone, weights_path),
    )


def ensure_model_file(file: ModelFile, title: str, path: Path) -> None:
    """Download `file` to `path` if it is missing, and raise `WeightsError` if its content differs."""
    create_atomically(path, partial(download_file, file, title))
    create_atomically(_get_marker_path(file, path), partial(_verify_sha256, file, path))


def is_verified(file: ModelFile, path: Path) -> bool:
    return path.exists() and _get_marker_path(file, path).exists()


def _get_marker_path(file: ModelFile, path: Path) -> Path:
    """The marker saves hashing 1.4 GB at every start. Its name changes when `path` is modified."""
    status = path.stat()
    return path.with_name(f".{path.name}.{file.sha256[:12]}-{status.st_size}-{status.st_mtime_ns}.verified")


def _verify_sha256(file: ModelFile, path: Path, marker: Path) -> None:
    with path.open("rb") as stream:
        actual = hashlib.file_digest(stream, "sha256").hexdigest()
    if actual != file.sha256:
        raise WeightsError(
            f"The model file {path} is damaged or of another revision (SHA-256 {actual}, "
            f"expected {file.sha256}): delete it and try again."
        )
    marker.touch()


def create_atomically(target: Path, write: Callable[[Path], None]) -> None:
    """Create `target` atomically under a file lock; do nothing if it exists."""
    if target.exists():
        return
    temporary_directory = target.parent / "unfinished"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.parent / "prepare.lock"), ExitStack() as cleanup:
            # The directory name is fixed, so the next call removes the files of a killed download.
            cleanup.callback(shutil.rmtree, temporary_directory, ignore_errors=True)
            if not target.exists():
                temporary_directory.mkdir(exist_ok=True)
                write(temporary_directory / target.name)
                (temporary_directory / target.name).replace(target)
    except OSError as error:
        raise WeightsError(
            f"The models could not be written to {target.parent} ({error.strerror or error}): "
            "make sure that the folder is writable and its disk has room, then try again."
        ) from error


def download_file(file: ModelFile, title: str, target: Path) -> None:
    import huggingface_hub as hub

    url = hub.hf_hub_url(*file, revision=file.revision)
    try:
        source = hub.try_to_load_from_cache(*file, revision=file.revision)
        if isinstance(source, str):
            shutil.copyfile(source, target)
            return
        # `hf_hub_download` retries an unreachable hub for a long time; this request fails fast.
        hub.get_hf_file_metadata(url, timeout=HUB_TIMEOUT_SECONDS)
        print(f"Downloading {file.filename} of {title}", file=sys.stderr)
        Path(hub.hf_hub_download(*file, revision=file.revision, local_dir=target.parent)).replace(target)
    except Exception as error:  # The hub's client raises the errors of whichever HTTP library it uses.
        raise WeightsError(
            f"{title} could not be downloaded from Hugging Face: check the connection and the disk's room "
            f"and try again, or save {url} as {target.parent.parent / target.name}."
        ) from error


def run_exporter(exporter: str, title: str, subject: object, weights_path: Path | None, target: Path) -> None:
    """Run `exporter` in a subprocess: the caller may become the web server, which must not import torch."""
    print(f"Preparing {title} for this processor", file=sys.stderr)
    result = subprocess.run(
        [sys.executable, "-c", _CALL_BY_NAME, exporter],
        input=pickle.dumps([subject, *(path.resolve() for path in (weights_path, target) if path)]),
        cwd=Path(__file__).parents[2],
        capture_output=True,
    )
    if result.returncode < 0:
        raise WeightsError(f"Preparing {title} was stopped: free 2.5 GB of memory and try again.")
    if result.returncode:
        cause = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise WeightsError(f"Preparing {title} failed ({cause}): install the requirements again.")
