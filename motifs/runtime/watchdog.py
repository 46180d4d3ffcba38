"""Clean up after a killed process: stop unused servers, and restart a dead supervisord."""

import os
import time

from motifs.runtime import file_locks, lifecycle

if __name__ == "__main__":
    parent = os.getppid()
    while not file_locks.stop_services_if_unused():
        if os.getppid() != parent:
            with lifecycle.ensure_services():
                break
        time.sleep(1)
