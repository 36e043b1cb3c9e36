"""CSV, TSV, Markdown and other tables, and JSON records, as people save them."""

from .finding import find_grids
from .grid import Grid
from .lines import past_limits
from .measurements import read
from .notation import DIGITS_ALIKE

__all__ = ["DIGITS_ALIKE", "Grid", "find_grids", "past_limits", "read"]
