"""Profilers' traces: each becomes one neutral list of intervals, and then totals by device."""

from .summary import Summary, is_trace, read_trace, summarise_file, summarise_recording

__all__ = ["Summary", "is_trace", "read_trace", "summarise_file", "summarise_recording"]
