"""Notes the samples that a trial's DataLoaders give, to check that workers give the same ones.

Workers draw other random numbers than the main process would. So here each batch, and each choice
of its samples, has a seed of its own. Such a trial is not to be timed.
"""

import contextlib
import json
import os
import random
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..inspectors import seeds
from ..inspectors.values import digest_of, is_array, named_leaves, sample
from ..unseen import after_import, calling

FILE = "samples"
MOST_ELEMENTS = 1 << 16  # of each array


@dataclass(frozen=True)
class Batch:
    loader: int  # in the order of their first use
    epoch: int
    stream: bool  # its dataset is iterable, so workers may change the order
    rows: list[str] | None  # digests. None stands for the end of the epoch


def install(folder: str) -> None:
    after_import("torch", lambda torch: _hook(torch, f"{folder}/{FILE}"))


def _hook(torch: Any, file: str) -> None:
    iterator = torch.utils.data.dataloader._BaseDataLoaderIter
    fetcher = torch.utils.data._utils.fetch._MapDatasetFetcher
    made, reset, index = iterator.__init__, iterator._reset, iterator._next_index
    give, fetch, numbers = iterator.__next__, fetcher.fetch, dict[int, int]()
    epochs = Counter[int]()

    def begin(self: Any, loader: Any) -> None:
        number = numbers.setdefault(id(loader), len(numbers))
        epochs[number] += 1
        self._costtui = [number, epochs[number], 0, loader.generator]

    def __init__(self: Any, loader: Any) -> None:
        begin(self, loader)
        with _seeded(torch, None, "start"):
            made(self, loader)

    def _reset(self: Any, loader: Any, first_iter: bool = False) -> Any:
        if not first_iter:
            begin(self, loader)
        return reset(self, loader, first_iter)

    def _next_index(self: Any) -> Any:
        self._costtui[2] += 1
        with _seeded(torch, self._costtui[3], self._costtui[:3]):
            return index(self)

    def fetch_seeded(self: Any, indices: Any) -> Any:
        with _seeded(torch, None, indices):
            return fetch(self, indices)

    def __next__(self: Any) -> Any:
        stream = isinstance(self._dataset, torch.utils.data.IterableDataset)

        def note(rows: list[str] | None) -> None:
            if os.environ.get("RANK", "0") == "0":
                with open(file, "a") as opened:
                    opened.write(json.dumps(vars(Batch(*self._costtui[:2], stream, rows))) + "\n")  # type: ignore[call-arg]

        try:
            batch = give(self)
        except StopIteration:
            note(None)
            raise
        note(_rows(batch, stream))
        return batch

    for own in (__init__, _reset, _next_index, __next__):
        setattr(iterator, own.__name__, calling(getattr(iterator, own.__name__), own))
    fetcher.fetch = calling(fetch, fetch_seeded)


@contextlib.contextmanager
def _seeded(torch: Any, generator: Any, key: object) -> Iterator[None]:
    """The script's own random numbers go on afterwards as if none had been drawn."""
    seed, numpy = zlib.crc32(repr(key).encode()), sys.modules["numpy"].random
    states = torch.get_rng_state(), random.getstate(), numpy.get_state()
    for each in filter(None, (torch.default_generator, generator)):
        each.manual_seed(seed)
    random.seed(seed)
    numpy.seed(seed)
    seeds.seed_new_generators(seed)
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        numpy.set_state(states[2])


def _rows(batch: Any, stream: bool) -> list[str]:
    """The whole batch is one row, unless it is of a stream and its arrays are equally long."""
    leaves = [leaf for _, leaf in named_leaves(batch)]
    arrays = [leaf for leaf in leaves if is_array(leaf)]
    lengths = {len(each) if len(each.shape) else 0 for each in arrays}
    if stream and len(lengths) == 1 and 0 not in lengths:
        arrays = [sample(e, sys.maxsize)[0].reshape(len(e), -1) for e in arrays]
        rows = (b"".join(each[at].tobytes() for each in arrays) for at in range(lengths.pop()))
        return [digest_of(row) for row in rows]
    data = (
        sample(e, MOST_ELEMENTS)[0].tobytes() if is_array(e) else ascii(e).encode() for e in leaves
    )
    return [digest_of(b"".join(data))]
