"""Print to the terminal."""

import os
import sys
from typing import TextIO


def print_line(line: str, stream: TextIO | None = None) -> None:
    """Print `line` with non-printable characters as spaces, which prevents terminal escape injection."""
    stream = stream or sys.stdout
    printable_line = "".join(character if character.isprintable() else " " for character in line)
    try:
        print(printable_line, file=stream, flush=True)
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. The command continues without output.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
