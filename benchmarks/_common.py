"""With BENCHMARK_TOY=1 every benchmark runs at a toy size, which only shows that it still works.

It is a variable and not an option, so that it also reaches the workers and the watched scripts.
"""

import os
from typing import TypeVar

T = TypeVar("T")

TOY = os.environ.get("BENCHMARK_TOY") == "1"
# For `ct.run`. A wide precision ends a run early, where a time limit could leave a size unmeasured.
TOY_OPTIONS = {"quick": True, "precision": 50} if TOY else {}


def sized(real: T, toy: T) -> T:
    return toy if TOY else real
