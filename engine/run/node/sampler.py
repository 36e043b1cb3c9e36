"""Samples the GPUs, CPU and memory on a thread of its own."""

import threading
from collections import deque

import psutil

from ...session.events import Mark, Telemetry
from ...session.node import Gpu, GpuReading
from ..recorder import Recorder
from .nvml import Nvml

PERIOD = 0.5


class Sampler:
    def __init__(self, nvml: Nvml, recorder: Recorder) -> None:
        self.nvml, self._recorder = nvml, recorder
        self._recent: deque[Telemetry] = deque(maxlen=1200)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="sampler", daemon=True)
        self._thread.start()

    def _loop(self) -> None:
        psutil.cpu_percent()  # the first call only sets this thread's starting point
        self._keep(None)
        while not self._done.wait(PERIOD):
            self._keep(round(psutil.cpu_percent() / 100, 3))

    def _keep(self, cpu: float | None) -> None:
        memory = psutil.virtual_memory()
        used = memory.total - memory.available
        reading = Telemetry(cpu=cpu, memory_used=used, gpus=self.nvml.read())
        self._recent.append(self._recorder.record(reading))

    def refresh(self) -> None:
        """Forget readings that may count a worker of ours which has since ended."""
        if self.nvml.gpus:
            self._recent.clear()
            self._recent.append(Telemetry(at=self._recorder.now(), gpus=self.nvml.read()))

    def readings(self, gpu: Gpu, since: float) -> list[GpuReading]:
        """Those taken after `since`, or else the latest."""
        recent = list(self._recent)
        chosen = [each for each in recent if each.at >= since] or recent[-1:]
        return [each.gpus[gpu.index] for each in chosen if each.gpus]

    def marks(self, gpu: Gpu, since: float) -> tuple[Mark, ...]:
        """Processes are counted, not identified: in a container NVML may give the host's ids."""
        readings = self.readings(gpu, since)
        marks: list[Mark] = []
        if any(reading.throttle for reading in readings):
            marks.append("throttled")
        # Under MIG the count covers other instances, which do not compete with ours.
        if not gpu.mig_uuids and any((reading.processes or 0) > 1 for reading in readings):
            marks.append("gpu-shared")
        return tuple(marks)

    def close(self) -> None:
        self._done.set()
        self._thread.join(timeout=2)  # a failing driver can block for ever
        if not self._thread.is_alive():
            self.nvml.close()
