"""The `motifs` command."""

import io
import os
import sys

from motifs import __version__
from motifs.runtime import memory

USAGE = """\
usage: motifs COMMAND [options]
       motifs --version

  serve      run the database, the workers and the web site
  import     add a folder, ZIP, catalogue or IIIF manifest to a collection
  imports    list imports; cancel, resume, retry or undo one
  search     find the cloths most like a photo
  evaluate   measure the ranking on a folder of class folders
  export     write a collection's records as CSV
  backup     save the database and the files
  restore    fill an empty home from a backup
  audit      check files, records and index against each other

`motifs COMMAND --help` lists a command's options, and `motifs help` Django's own commands."""

# Django's built-in commands do not start the embedded servers, so these run inside `ensure_services`.
DJANGO_DATABASE_COMMANDS = {
    "changepassword",
    "dbshell",
    "dumpdata",
    "makemigrations",
    "migrate",
    "shell",
    "showmigrations",
}


def main() -> None:
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print(USAGE)
        return
    # Django handles both spellings, on every command, and would print its own version.
    if sys.argv[1] == "version" or "--version" in sys.argv:
        print(__version__)
        return
    memory.tune_allocator()
    os.environ["DJANGO_SETTINGS_MODULE"] = "motifs.settings"
    # Our matrices are small, and idle BLAS threads spin on cores that the networks need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Exports and JSON are UTF-8 whatever the locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")

    from django.core.management import execute_from_command_line

    from motifs.core.errors import MotifsError

    try:
        if sys.argv[1] in DJANGO_DATABASE_COMMANDS:
            from motifs.runtime.lifecycle import ensure_services

            with ensure_services():
                execute_from_command_line()
        else:
            execute_from_command_line()
    except MotifsError as error:
        sys.exit(str(error))
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Redirect stdout so that the flush at exit does not fail
        # too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
