"""Finds how busy the GPU is at each point: by kernel trace, or failing that by NVML."""

import statistics
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ..session.events import Traced, Window
from ..traces import summarise_file
from .node.sampler import Sampler
from .recorder import Recorder
from .rows import Key
from .visits import Visitor
from .workers.crew import Crew

NVML_PERIOD = 1.0  # its utilisation is an average over up to this many seconds
WINDOW = 2.5 * NVML_PERIOD  # so that whole periods fall inside
MAX_ENERGY_WINDOWS = 8  # beyond this many series, energy alone is not worth the wait
ATTEMPTS = 2  # lost kernels are a matter of chance

GoOn = Callable[[str, bool], bool]  # given the next step and whether a finding may rest on it


class Inspector:
    """Tracing slows a process for good, so it has its own worker while the timing one idles."""

    def __init__(self, crew: Crew, visitor: Visitor, recorder: Recorder, sampler: Sampler) -> None:
        self._crew, self._visitor, self._recorder, self._sampler = crew, visitor, recorder, sampler
        events = recorder.session.events
        self._traced = {(e.series, e.size): e for e in events if isinstance(e, Traced)}
        self._windowed = {(e.series, e.size) for e in events if isinstance(e, Window)}

    def inspect(self, process: int, last: bool, go_on: GoOn) -> None:
        """Look at the points not yet looked at. `process` names the timing worker now alive."""
        on_gpu = [
            key
            for key, prepared in self._visitor.prepared.items()
            if prepared.device.startswith("cuda") and key not in self._visitor.failed
        ]
        chosen = self._that_matter(on_gpu)
        others = sorted(set(on_gpu) - set(chosen), key=lambda key: (key[0], key[1] or 0))
        # Findings rest on the chosen points, so those go first. JAX then needs a fresh process,
        # since its peak memory only ever rises, and it cannot share one with torch's profiler.
        self._trace_all("torch", chosen + others, chosen, go_on)
        self._trace_all("jax", chosen, chosen, go_on)
        self._trace_all("jax", others, chosen, go_on)
        quick = self._recorder.session.spec.options.quick
        for_energy = last and not quick and len(chosen) <= MAX_ENERGY_WINDOWS
        for key in chosen:
            if key in self._traced and key not in self._windowed:
                needed = self._traced[key].problem is not None
                if (needed or for_energy) and go_on("reading NVML", needed):
                    self._window(key, process)

    def _that_matter(self, keys: list[Key]) -> list[Key]:
        """In each series, the size nearest to `--at`, or else the largest."""
        at = self._recorder.session.spec.options.at
        ranked = sorted(keys, key=lambda k: (k[1] or 0) if at is None else -abs((k[1] or 0) - at))
        return list({key[0]: key for key in ranked}.values())

    def _trace_all(self, framework: str, keys: list[Key], chosen: list[Key], go_on: GoOn) -> None:
        prepared = self._visitor.prepared
        keys = [k for k in keys if k not in self._traced and prepared[k].framework == framework]
        if not keys:
            return
        with closing(self._crew.sibling()) as tracer:
            for count, key in enumerate(keys, 1):
                if go_on(f"tracing kernels, {count} of {len(keys)}", key in chosen):
                    self._traced[key] = self._recorder.record(self._trace(tracer, key))
        self._sampler.refresh()

    def _trace(self, tracer: Crew, key: Key) -> Traced:
        series, size = key
        if self._visitor.study.ranks:
            return Traced(series=series, size=size, devices=(), problem="ranks are not traced")
        for _ in range(ATTEMPTS):
            with tempfile.TemporaryDirectory(prefix="costtui-trace-") as folder:
                request = {"op": "trace", "series": series, "size": size, "folder": folder}
                *_, reply = tracer.ask(request, 0, self._visitor.study.series[series].env)
                if reply["type"] == "failed":
                    problem = f"tracing failed: {reply['message']}"
                    traced = Traced(series=series, size=size, devices=(), problem=problem)
                    self._crew.close()  # it may hold the memory, or a GPU in exclusive mode
                    continue
                summary = summarise_file(Path(reply["file"]), calls=reply["calls"])
            traced = Traced(
                series=series,
                size=size,
                devices=summary.devices,
                calls=reply["calls"],
                peak_memory=reply["peak_memory"],
                problem=summary.problem,
            )
            if not summary.problem or not summary.devices:
                break
        return traced

    def _window(self, key: Key, process: int) -> None:
        """NVML cannot tell an untimed step's work, or another process's, from the call's."""
        self._windowed.add(key)
        gpu, nvml = self._visitor.gpu_of(key), self._sampler.nvml
        if gpu is None or gpu.mig_uuids or key in self._visitor.stepped:
            return
        if not self._traced[key].problem and nvml.joules(gpu.index) is None:
            return
        env = self._visitor.study.series[key[0]].env
        for seconds in (0.0, WINDOW):  # the first makes sure that the set-up is alive
            start, before = self._recorder.now(), nvml.joules(gpu.index)
            request = {"op": "visit", "series": key[0], "size": key[1], "seconds": seconds}
            *_, reply = self._crew.ask(request, process, env)
            if reply["type"] != "samples":
                return
        after = nvml.joules(gpu.index)
        if "gpu-shared" in self._sampler.marks(gpu, start):
            return
        readings = self._sampler.readings(gpu, start + NVML_PERIOD * 1.5)
        busy = [each.utilisation for each in readings if each.utilisation is not None]
        calls = reply["batch"] * (len(reply["totals"]) + len(reply["compiled"]))
        self._recorder.record(
            Window(
                series=key[0],
                size=key[1],
                utilisation=statistics.fmean(busy) if busy else None,
                joules_per_call=(after - before) / calls if before and after else None,
            )
        )
