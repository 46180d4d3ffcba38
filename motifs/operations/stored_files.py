"""Find the stored files that the catalogue references, and delete the rest."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from motifs.core import files, locks
from motifs.core.storage import storage
from motifs.models import Image, Revision, StoredFile


def _build_referenced_filter() -> Q:
    retained_for_undo = Revision.retained_files.through.objects.filter(storedfile=OuterRef("pk"))
    return Q(Exists(Image.objects.filter(file=OuterRef("pk")))) | Q(Exists(retained_for_undo))


def get_referenced_files() -> QuerySet[StoredFile]:
    return StoredFile.objects.filter(_build_referenced_filter())


def delete_unreferenced_files() -> None:
    """Delete the files that no image or revision references.

    Do nothing while an import or a backup holds the lock.
    """
    with locks.acquire_lock(locks.STORED_FILES, wait=False) as is_acquired:
        if not is_acquired:
            return
        for file in StoredFile.objects.filter(~_build_referenced_filter()).iterator():
            list(storage.map(storage.delete, files.get_storage_names(file.sha256)))
            files.get_pyramid_path(file.sha256).unlink(missing_ok=True)
            file.delete()
