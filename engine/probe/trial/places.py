"""Where a trial may write as usual."""

from collections.abc import Iterable


class Places:
    """In any of `folders`, except at or beneath the paths in `kept`. All are real paths."""

    def __init__(self, folders: Iterable[str], kept: Iterable[str]) -> None:
        self._folders = tuple(f"{folder}/" for folder in folders)
        self._kept = tuple(f"{path}/" for path in kept)

    def __contains__(self, path: str) -> bool:
        path += "/"
        return path.startswith(self._folders) and not path.startswith(self._kept)


def is_special(path: str) -> bool:
    """A device, a descriptor or a setting of the kernel, and so no file of the user's."""
    return path.startswith(("/proc/", "/sys/", "/dev/")) and not path.startswith("/dev/shm")
