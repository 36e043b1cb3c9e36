"""The window that finds what keeps growing, where a job's memory creeps."""

import itertools
import sys
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..inspectors import host
from ..inspectors.user_code import frames_of, variables_of

if TYPE_CHECKING:
    from .inspection import Opening

DEEPEST, MOST_VALUES, MOST_NODES = 3, 20_000, 200
_CONTAINERS = (list, dict, set, deque, bytearray)


class Holders:
    """It compares the lengths of the containers that the user's variables lead to, and holds none.
    A tensor grows if its graph comes to include the one that it had before."""

    def __init__(self, opening: "Opening") -> None:
        self._opening, self._left = opening, opening.ask.steps
        self._lengths, self._graphs = self._look({})

    def turn(self) -> None:
        self._left -= 1
        if self._left > 0:
            return
        lengths, _ = self._look(self._graphs)
        grown = {name: now - self._lengths.get(name, now) for name, now in lengths.items()}
        names = sorted((name for name in grown if grown[name] > 0), key=lambda n: -grown[n])
        self._opening.answer([names[:20], host.room()])

    def close(self, why: str) -> None:
        self._opening.closed(why)

    def _look(self, before: dict[str, int]) -> tuple[dict[str, int], dict[str, int]]:
        lengths, graphs, torch = {}, {}, sys.modules.get("torch")
        for name, value in itertools.islice(self._values(), MOST_VALUES):
            if kind := next((one for one in _CONTAINERS if issubclass(type(value), one)), None):
                lengths[name] = kind.__len__(value)
            elif torch and type(value) is torch.Tensor and not value.dim() and value.grad_fn:
                graphs[name] = value.grad_fn._sequence_nr()
                lengths[name] = _reaches(value.grad_fn, before.get(name)) * self._opening.ask.steps
        return lengths, graphs

    def _values(self) -> Iterator[tuple[str, Any]]:
        """The nearest first, each under a name such as `self.losses`."""
        user, found, seen = self._opening.user_code, list[tuple[str, Any]](), set[int]()
        for frame in frames_of(sys._getframe(1)):
            if frame.f_code.co_filename in user:
                found += [*variables_of(frame).items(), *frame.f_globals.items()]
        for _ in range(DEEPEST):
            found = [each for each in found if id(each[1]) not in seen and each[0][:2] != "__"]
            seen.update(id(value) for _, value in found)
            yield from found
            inner = (one for each in found for one in self._inside(*each))
            found = [*itertools.islice(inner, MOST_VALUES)]

    def _inside(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if issubclass(type(value), dict):
            yield from (
                (f"{name}[{k!r}]", v)
                for k, v in [*itertools.islice(dict.items(value), 50)]
                if type(k) is str
            )
            return
        try:
            own = dict(object.__getattribute__(value, "__dict__"))
        except (AttributeError, TypeError):
            return
        if (
            not issubclass(type(value), type(sys))
            or str(own.get("__file__", "<")) in self._opening.user_code
        ):
            yield from (
                (f"{name}.{key}", each) for key, each in own.items() if str(key)[:2] != "__"
            )


def _reaches(node: Any, earlier: int | None) -> bool:
    """Along the first operands, as a running sum does."""
    for _ in range(MOST_NODES):
        node = node.next_functions[0][0] if node and node.next_functions else None
        if node and node._sequence_nr() == earlier:
            return True
    return False
