"""The CUDA driver's own view of the visible devices, which no framework is needed for."""

import ctypes
import functools
import uuid

_SUCCESS = 0


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    return driver if driver.cuInit(0) == _SUCCESS else None


def device_count() -> int:
    driver, count = _driver(), ctypes.c_int()
    if driver is None or driver.cuDeviceGetCount(ctypes.byref(count)) != _SUCCESS:
        return 0
    return count.value


def device_uuid(ordinal: int) -> str | None:
    """The UUID without NVML's prefix. Only the call's second version tells MIG instances apart."""
    driver, handle, raw = _driver(), ctypes.c_int(), ctypes.create_string_buffer(16)
    if driver is None or not hasattr(driver, "cuDeviceGetUuid_v2"):
        return None
    if driver.cuDeviceGet(ctypes.byref(handle), ordinal) != _SUCCESS:
        return None
    if driver.cuDeviceGetUuid_v2(raw, handle) != _SUCCESS:
        return None
    return str(uuid.UUID(bytes=raw.raw))
