"""A tree of the lines that a call runs: each site is a line, reached from another site."""

from collections.abc import Iterator
from types import FrameType

from ..protocol import Cause
from .ownership import Ownership, is_compiler

DEEPEST = 48  # user frames; a recursion deeper than this stays at its last level
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


class Site:
    """The root stands for all that happens outside the user's lines. Times are nanoseconds."""

    __slots__ = (
        *("caller", "children", "depth", "file", "function", "line"),
        *("causes", "detail", "device", "events", "hidden", "hits", "time"),
    )

    def __init__(self, caller: "Site | None", file: str, line: int, function: str) -> None:
        self.caller, self.file, self.line = caller, file, line
        self.function: str = caller.function if caller and function in _COMPREHENSIONS else function
        self.depth: int = caller.depth + 1 if caller else 0
        self.children: dict[tuple[str, int], Site] = {}
        self.causes: dict[Cause, int] = {}
        self.detail: str | None = None  # of its cause
        self.time = self.device = self.hits = 0
        self.hidden = 0  # the part of `time` in which the device would have had work queued
        self.events = 0  # library functions entered

    def child(self, file: str, line: int, function: str) -> "Site":
        parent = self.caller if self.caller and self.depth >= DEEPEST else self
        if (found := parent.children.get((file, line))) is None:
            found = parent.children[file, line] = Site(parent, file, line, function)
        return found

    def walk(self) -> Iterator["Site"]:
        """Itself and all beneath it, callers first."""
        pending = [self]
        while pending:
            site = pending.pop()
            yield site
            pending += site.children.values()

    def find(self, frames: list[tuple[str, int, str]], ownership: Ownership) -> "Site":
        """The site of a stack, given outermost frame first."""
        site = self
        for file, line, function in frames:
            if is_compiler(file, function):
                break
            if file in ownership:
                site = site.child(file, line, function)
        return site


def stack_of(frame: FrameType | None, top: FrameType) -> list[tuple[str, int, str]]:
    """The frames beneath `top`, outermost first."""
    frames = []
    while frame and frame is not top:
        frames.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return frames[::-1]
