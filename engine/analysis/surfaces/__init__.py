"""One formula over several size axes, fitted across the series of a case."""

from .grid import Grid, grids
from .model import Surface

__all__ = ["Grid", "Surface", "grids"]
