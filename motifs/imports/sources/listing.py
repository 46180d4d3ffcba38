"""The image files and skipped files of a directory or ZIP archive."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from motifs.imports.plan import PlannedFile, SkippedInput, ValidationIssue
from motifs.imports.sources.errors import FetchError
from retrieval.decoding import IMAGE_SUFFIXES, looks_like_image

# Recycle bins, snapshots, thumbnail caches and settings, of desktops, NAS boxes and photo programs.
SYSTEM_FILE_PATTERN = re.compile(
    r"""
    \._.* | ~\$.* | \.~lock\..* | \.ds_store | __macosx | \.apple(double|db|desktop) | \.fseventsd
    | \.spotlight-v100 | \.temporaryitems | \.documentrevisions-v100 | network\ trash\ folder
    | desktop\.ini | (eh)?thumbs\.db | system\ volume\ information | \$recycle\.bin | recycler | lost\+found
    | \.(trash|trashes|trashed|dtrash)([-_].*)? | [\#@.]recycle(\.?bin)? | [\#@~.]snapshots? | \.zfs
    | @eadir | @tmp | @recently-snapshot | @transcode | \.?@__thumb | \.@.* | \.wdmc | \.streams
    | \.synologyworkingdirectory | \.stversions | \.sync | \.dropbox\.cache | \.git | \.ipynb_checkpoints
    | \.(thumbnails|thumbs|thumb|cache|xvpics|picasaoriginals|bridgecache|bridgecachet|bridgesort)
    | \.?picasa\.ini | .*\.lrdata | .*\.(cop|cot|cof|cos)
    """,
    re.IGNORECASE | re.VERBOSE,
)
NOT_AN_IMAGE_MESSAGE = "It is not an image."


def is_system_file(name: str) -> bool:
    return SYSTEM_FILE_PATTERN.fullmatch(name) is not None


def has_image_suffix(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


@dataclass
class FileListing:
    files: list[PlannedFile] = field(default_factory=list)
    # Non-image files by name. One of them may be the metadata file.
    other_files: dict[str, PlannedFile] = field(default_factory=dict)
    skipped: list[SkippedInput] = field(default_factory=list)
    issues: list[ValidationIssue] = field(default_factory=list)
    # Issues that do not make the listing incomplete.
    notes: list[ValidationIssue] = field(default_factory=list)
    # A ZIP archive's single top-level directory, with a trailing slash. It is not used as metadata.
    root_prefix: str = ""

    def classify_file(self, file: PlannedFile, read_header: Callable[[], bytes]) -> None:
        """Add `file` to `files` if its suffix or header is that of an image, or else to `other_files`.

        A file with an image suffix is always listed, so that a corrupt image is reported by name.
        """
        try:
            if has_image_suffix(file.name) or looks_like_image(read_header()):
                self.files.append(file)
            else:
                self.other_files[file.name] = file
                self.skipped.append(SkippedInput(NOT_AN_IMAGE_MESSAGE, file=file.name))
        except FetchError as error:
            self.skip_with_warning(file.name, str(error))

    def skip_with_warning(self, name: str, reason: str) -> None:
        """Record that the path `name`, which may contain images, was skipped for `reason`."""
        self.skipped.append(SkippedInput(reason, file=name))
        self.issues.append(ValidationIssue(reason, file=name))

    def get_directory_names(self, file: PlannedFile) -> list[str]:
        return file.name.removeprefix(self.root_prefix).split("/")[:-1]
