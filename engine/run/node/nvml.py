"""Reads NVIDIA GPUs through NVML. Each field fails alone, since support varies field by field.

The old package `pynvml` 11 takes the place of `nvidia-ml-py` where both are installed. It lacks the
newer queries, and before 11.5 it returns bytes for text, so queries are looked up by name.
"""

import threading
import time
from typing import Any

import pynvml

from ...session.node import Gpu, GpuReading

# Bits of nvmlDeviceGetCurrentClocksEventReasons. The power cap is how a healthy GPU runs a large
# matrix product, so it is no fault. Nor are idling and clocks that the administrator has set.
_POWER_CAP = 0x04
_FAULTS = {
    0x08: "hardware slowdown",
    0x20: "software thermal limit",
    0x40: "hardware thermal limit",
    0x80: "power brake",
}
_SM_ACTIVITY, _TENSOR_ACTIVITY = 2, 5  # GPM metric ids
GPM_PERIOD = 0.1  # NVML refuses two GPM samples that are closer, in seconds
_WHY_NOT = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: "no NVIDIA driver is installed",
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "the NVIDIA driver is not loaded",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "the NVIDIA driver and its library do not match",
    pynvml.NVML_ERROR_NO_PERMISSION: "this user may not access the GPU",
    pynvml.NVML_ERROR_GPU_IS_LOST: "the GPU has fallen off the bus",
}


def _why(error: Any) -> str:
    return _WHY_NOT.get(error.value) or f"NVML says: {error}"


def _ask(name: str, *arguments: Any) -> Any:
    """None where this pynvml, the driver or the GPU does not support the query."""
    if (query := getattr(pynvml, name, None)) is None:
        return None
    try:
        answer = query(*arguments)
        return answer.decode() if isinstance(answer, bytes) else answer
    except (pynvml.NVMLError, UnicodeDecodeError):
        return None


def _throttles(reasons: int) -> tuple[str, ...]:
    """Beside a fault the power cap is named too, since it may be the cause."""
    faults = tuple(name for bit, name in _FAULTS.items() if reasons & bit)
    return ("power cap", *faults) if faults and reasons & _POWER_CAP else faults


def shadowed_by() -> str | None:
    """The old package, if it is what `import pynvml` finds. NVIDIA's own is a single file."""
    if not hasattr(pynvml, "__path__"):
        return None
    return f"pynvml {getattr(pynvml, '__version__', '11')}"


def _scaled(value: float | None, divisor: float) -> float | None:
    return None if value is None else value / divisor


class Nvml:
    def __init__(self) -> None:
        self.problem: str | None = None  # why there are no GPUs
        self.driver: str | None = None
        self._devices: list[_Device] = []
        self._lock = threading.Lock()
        try:
            pynvml.nvmlInit()
            self._devices = [_Device(index) for index in range(pynvml.nvmlDeviceGetCount())]
        except pynvml.NVMLError as error:
            self.problem = _why(error)
        else:
            self.driver = _ask("nvmlSystemGetDriverVersion")
            self.problem = None if self._devices else "the NVIDIA driver lists no GPU"
        self.gpus = tuple(device.describe() for device in self._devices)

    def read(self) -> tuple[GpuReading, ...]:
        with self._lock:
            return tuple(device.read() for device in self._devices)

    def pids(self) -> dict[int, list[str]]:
        """The UUIDs of each process's GPUs. In a container NVML may give the host's ids."""
        found: dict[int, list[str]] = {}
        for device, gpu in zip(self._devices, self.gpus, strict=True):
            for each in device.ask("nvmlDeviceGetComputeRunningProcesses") or ():
                found.setdefault(each.pid, []).append(gpu.uuid or "")
        return found

    def joules(self, index: int) -> float | None:
        """Energy used since the driver loaded."""
        return _scaled(self._devices[index].ask("nvmlDeviceGetTotalEnergyConsumption"), 1000)

    def close(self) -> None:
        with self._lock:
            for device in self._devices:
                device.close()
            self._devices = []
            _ask("nvmlShutdown")


class _Device:
    def __init__(self, index: int) -> None:
        self._index, self._handle, self._error = index, None, None
        try:
            self._handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        except pynvml.NVMLError as error:
            self._error = _why(error)
        support = self.ask("nvmlGpmQueryDeviceSupport")
        supported = support is not None and support.isSupportedDevice
        self._gpm = [_ask("nvmlGpmSampleAlloc") for _ in range(2 if supported else 0)]
        self._gpm_at: float | None = None

    def ask(self, name: str, *arguments: Any) -> Any:
        return None if self._handle is None else _ask(name, self._handle, *arguments)

    def describe(self) -> Gpu:
        memory = self.ask("nvmlDeviceGetMemoryInfo")
        slots = range(self.ask("nvmlDeviceGetMaxMigDeviceCount") or 0)
        instances = [self.ask("nvmlDeviceGetMigDeviceHandleByIndex", slot) for slot in slots]
        uuids = [_ask("nvmlDeviceGetUUID", each) for each in instances if each is not None]
        return Gpu(
            index=self._index,
            name=self.ask("nvmlDeviceGetName"),
            uuid=self.ask("nvmlDeviceGetUUID"),
            memory=None if memory is None else memory.total,
            power_limit=_scaled(self.ask("nvmlDeviceGetEnforcedPowerLimit"), 1000),
            mig_uuids=tuple(filter(None, uuids)),
        )

    def read(self) -> GpuReading:
        if self._handle is None:
            return GpuReading(index=self._index, error=self._error)
        try:
            utilisation = pynvml.nvmlDeviceGetUtilizationRates(self._handle).gpu / 100
        except pynvml.NVMLError as error:
            if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
                return GpuReading(index=self._index, error=_why(error))
            utilisation = None
        memory = self.ask("nvmlDeviceGetMemoryInfo")
        processes = self.ask("nvmlDeviceGetComputeRunningProcesses")
        reasons = self.ask("nvmlDeviceGetCurrentClocksEventReasons")
        if reasons is None:  # its name before driver 535
            reasons = self.ask("nvmlDeviceGetCurrentClocksThrottleReasons")
        sm_activity, tensor_activity = self._activity()
        return GpuReading(
            index=self._index,
            utilisation=utilisation,
            memory_used=None if memory is None else memory.used,
            power=_scaled(self.ask("nvmlDeviceGetPowerUsage"), 1000),
            clock=self.ask("nvmlDeviceGetClockInfo", pynvml.NVML_CLOCK_SM),
            temperature=self.ask("nvmlDeviceGetTemperature", pynvml.NVML_TEMPERATURE_GPU),
            sm_activity=sm_activity,
            tensor_activity=tensor_activity,
            processes=None if processes is None else len(processes),
            throttle=_throttles(reasons or 0),
            power_capped=bool((reasons or 0) & _POWER_CAP),
        )

    def _activity(self) -> tuple[float | None, float | None]:
        """SM and tensor activity since the previous reading."""
        now, previous = time.monotonic(), self._gpm_at
        if not self._gpm or any(each is None for each in self._gpm):
            return None, None
        if previous is not None and now - previous <= GPM_PERIOD:
            return None, None
        self._gpm.reverse()
        taken = self.ask("nvmlGpmSampleGet", self._gpm[1]) is not None
        self._gpm_at = now if taken else None
        if not taken or previous is None:
            return None, None
        request = pynvml.c_nvmlGpmMetricsGet_t()
        request.version, request.numMetrics = pynvml.NVML_GPM_METRICS_GET_VERSION, 2
        request.sample1, request.sample2 = self._gpm
        request.metrics[0].metricId, request.metrics[1].metricId = _SM_ACTIVITY, _TENSOR_ACTIVITY
        if _ask("nvmlGpmMetricsGet", request) is None:
            return None, None
        sm, tensor = (
            metric.value / 100 if metric.nvmlReturn == 0 and metric.value >= 0 else None
            for metric in request.metrics[:2]
        )
        return sm, tensor

    def close(self) -> None:
        for sample in self._gpm:
            if sample is not None:
                _ask("nvmlGpmSampleFree", sample)
