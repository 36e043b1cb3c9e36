"""Kernel traces of every format, as one list of device intervals."""
