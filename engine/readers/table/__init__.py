"""CSV, TSV, Markdown and other tables, and JSON records, as people save them."""

from .finding import find_grids
from .grid import Grid
from .measurements import read

__all__ = ["Grid", "find_grids", "read"]
