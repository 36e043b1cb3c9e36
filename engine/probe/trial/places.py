"""Where a trial may write as usual."""

import os
from collections.abc import Iterable

SHARED_MEMORY = "/dev/shm"


class Places:
    """In any of `folders`, which are real paths, and in shared memory, where a DataLoader's workers
    make and remove files. The file `staged` lists what was there already, and is the user's."""

    def __init__(self, folders: Iterable[str], staged: str) -> None:
        self._folders = tuple(f"{folder}/" for folder in folders)
        with open(staged, "rb") as file:
            self._staged = set(os.fsdecode(file.read()).split("\0")) | {""}  # and the folder itself

    def __contains__(self, path: str) -> bool:
        path += "/"
        if path.startswith(self._folders):
            return True
        return path.startswith(f"{SHARED_MEMORY}/") and path.split("/")[3] not in self._staged


def is_special(path: str) -> bool:
    """A device, a descriptor or a setting of the kernel, and so no file of the user's."""
    return path.startswith(("/proc/", "/sys/", "/dev/")) and not path.startswith(SHARED_MEMORY)
