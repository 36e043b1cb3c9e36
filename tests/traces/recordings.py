"""Small traces of our own, in each profiler's format."""

import itertools
import json
import sqlite3
from contextlib import closing

from costtui.engine.probe.inspectors.profilers import PAUSE_MARK


class Torch:
    """Writes a Chrome trace as torch does. Times are microseconds."""

    def __init__(self, origin=0):
        self.events, self.origin = [], origin
        self._ids = itertools.count(1)

    def event(self, cat, name, at, length, thread=1, **args):
        where = {"pid": 0, "tid": thread, "ts": self.origin + at, "dur": length}
        self.events.append({"ph": "X", "cat": cat, "name": name, **where, "args": args})

    def call(self, name, at, length=1, thread=1):
        correlation = next(self._ids)
        self.event("cuda_runtime", name, at, length, thread, correlation=correlation)
        return correlation

    def kernel(self, at, length, name="add", device=0, lost=False, thread=1, grid=(4, 1, 1)):
        correlation = self.call("cudaLaunchKernel", at - 2, thread=thread)
        if not lost:
            args = {"device": device, "correlation": correlation, "block": [128, 1, 1]}
            self.event("kernel", name, at, length, grid=grid, **args)

    def copy(self, at, length, name="Memcpy HtoD (Pageable -> Device)", size=1 << 20):
        correlation = self.call("cudaMemcpyAsync", at - 1)
        self.event("gpu_memcpy", name, at, length, device=0, correlation=correlation, bytes=size)

    def item(self, at):
        self.copy(at, 2, "Memcpy DtoH (Device -> Pinned)", size=4)
        self.call("cudaStreamSynchronize", at + 1, 3)

    def synchronize(self, at):
        self.call("cudaDeviceSynchronize", at)

    def text(self):
        properties = [{"id": 0, "name": "Test GPU"}, {"id": 5, "name": "Unused GPU"}]
        return json.dumps({"deviceProperties": properties, "traceEvents": self.events})

    def save(self, folder):
        path = folder / "trace.json"
        path.write_text(self.text())
        return path


def mixed():
    """On GPU 0: busy for 45 of 100 µs, 30 of them in kernels."""
    trace = Torch()
    trace.copy(10, 10)
    trace.kernel(30, 20, "gemm")
    trace.kernel(40, 20, "gemm", grid=(8, 1, 1))
    trace.event("gpu_memset", "Memset (Device)", 70, 3, device=0)
    trace.item(108)
    trace.event("gpu_user_annotation", "step", 0, 200, device=0)
    trace.event("cuda_sync", "Stream Sync", 60, 50, device=0)
    return trace


def _names(kind, names):
    return " ".join(
        f'{kind} {{ key: {key} value {{ id: {key} name: "{name}" }} }}'
        for key, name in enumerate(names, 1)
    )


def xplane(lose_a_kernel=False, pause_at=None):
    """The same intervals as `mixed`, laid out as XLA's CUPTI collector does, encoded by JAX."""
    from jax.profiler import ProfileData

    def event(kind, at, length, correlation, stat=""):
        return (
            f"events {{ metadata_id: {kind} offset_ps: {at * 10**6} duration_ps: {length * 10**6} "
            f"stats {{ metadata_id: 1 uint64_value: {correlation} }} "
            f"{stat and f'stats {{ {stat} }}'} }}"
        )

    kernel = "metadata_id: 2 ref_value: 5"
    upload = 'metadata_id: 3 str_value: "kind_src:pageable kind_dst:device size:1048576 async:1"'
    download = 'metadata_id: 3 str_value: "kind_src:device kind_dst:pinned size:4 async:1"'
    memset = 'metadata_id: 4 str_value: "kind:device num_bytes:64 async:1"'
    kinds = ["gemm", "MemcpyH2D", "MemcpyD2H", "Memset", "cuMemAlloc", PAUSE_MARK]
    kinds, pause = _names("event_metadata", kinds), event(6, pause_at, 2, 0) if pause_at else ""
    stats = ["correlation_id", "kernel_details", "memcpy_details", "memset_details"]
    stats = _names("stat_metadata", [*stats, "regs:32 grid:4,1,1 block:128,1,1 occ_pct:50"])
    return ProfileData.text_proto_to_serialized_xspace(f"""
        planes {{ name: "/host:CPU" {kinds} {stats}
            lines {{ name: "python" timestamp_ns: 5000
                {event(1, 28, 1, 2)} {event(1, 38, 1, 3)} {event(5, 39, 1, 9)} {pause} }} }}
        planes {{ id: 1 name: "/device:GPU:0" {kinds} {stats}
            lines {{ name: "Stream #1(Compute)" timestamp_ns: 5000
                {event(1, 30, 20, 2, kernel)} {event(4, 70, 3, 4, memset)} }}
            lines {{ name: "Stream #2" timestamp_ns: 15000
                {event(2, 0, 10, 1, upload)} {event(3, 98, 2, 5, download)}
                {"" if lose_a_kernel else event(1, 30, 20, 3, kernel)} }}
            lines {{ name: "XLA Ops" timestamp_ns: 5000 {event(1, 0, 200, 2, kernel)} }} }}
        planes {{ id: 2 name: "/device:GPU:1" }}
    """)


def nsys(path, *more):
    """The same again. `more` are further SQL statements."""
    operation = "start, end, deviceId, globalPid, correlationId"
    process = 7 << 24
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"""
            PRAGMA page_size = 512; PRAGMA synchronous = OFF;
            CREATE TABLE StringIds (id, value);
            INSERT INTO StringIds VALUES (1, 'gemm'), (2, 'cudaLaunchKernel_v7000'),
                (3, 'cudaMemcpyAsync_v3020'), (4, 'cudaStreamSynchronize_v3020');
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL
                ({operation}, shortName, gridX, gridY, gridZ, blockX, blockY, blockZ);
            INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES
                (30000, 50000, 0, {process}, 2, 1, 4, 1, 1, 128, 1, 1),
                (40000, 60000, 0, {process}, 3, 1, 4, 1, 1, 128, 1, 1);
            CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY
                ({operation}, bytes, copyKind, srcKind, dstKind);
            INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES
                (10000, 20000, 0, {process}, 1, 1048576, 1, 0, 2),
                (108000, 110000, 0, {process}, 5, 4, 2, 2, 1);
            CREATE TABLE CUPTI_ACTIVITY_KIND_MEMSET ({operation});
            INSERT INTO CUPTI_ACTIVITY_KIND_MEMSET VALUES (70000, 73000, 0, {process}, 4);
            CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME
                (start, end, globalTid, correlationId, nameId, returnValue);
            INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES
                (28000, 29000, {process + 1}, 2, 2, 0), (38000, 39000, {process + 1}, 3, 2, 0),
                (41000, 42000, {process + 1}, 8, 2, 9),
                (107000, 108000, {process + 1}, 5, 3, 0), (109000, 112000, {process + 1}, 6, 4, 0);
            {";".join(more)}
        """)
    return path
