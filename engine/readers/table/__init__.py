"""CSV, TSV and other tables, long or wide, as people save them."""

from .rows import FORMAT, read

__all__ = ["FORMAT", "read"]
