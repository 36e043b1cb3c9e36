"""A helper process that lists the GPUs in CUDA's order, so that costtui never opens the driver."""

import itertools

from ...probe.inspectors.devices import cuda_uuid


def main() -> None:
    print(*itertools.takewhile(bool, map(cuda_uuid, itertools.count())))
