"""torch.profiler's Chrome traces."""

from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw

from ..errors import InputError
from ..probe.inspectors.profilers import PAUSE_MARK
from ..probe.worker.protocol import LINE_MARK
from .trace import LATEST, HostCall, Interval, Kind, Operator, Trace, call_kind, copy_direction

# The names without "gpu_" are those of 2021. Annotations, syncs and overhead also lie on the
# device's rows, but they cover its idle gaps, so they must stay out.
_KINDS: dict[str, Kind] = {
    "kernel": "kernel",
    "gpu_memcpy": "copy",
    "memcpy": "copy",
    "gpu_memset": "memset",
    "memset": "memset",
}
_OPERATORS = {"cpu_op", "operator"}
_RUNTIME = {"cuda_runtime", "cuda_driver", "runtime"}
_CONTROLS_AS_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
_EMPTY = Raw(b"{}")


class _Event(msgspec.Struct, gc=False):
    """Most events are of no use here, so their larger fields stay unparsed."""

    ph: Any = None
    cat: Any = None
    name: Any = ""
    pid: Any = None
    tid: Any = None
    ts: Raw = _EMPTY
    dur: Raw = _EMPTY
    args: Raw = _EMPTY


class _Args(msgspec.Struct):
    device: int | None = None
    correlation: int | None = None
    grid: tuple[int, ...] | None = None
    block: tuple[int, ...] | None = None
    bytes: int | None = None


class _Dims(msgspec.Struct):
    dims: Raw = msgspec.field(default=Raw(b"[]"), name="Input Dims")


class _File(msgspec.Struct, rename="camel"):
    trace_events: list[_Event | None]
    device_properties: Any = None


_decode_args = msgspec.json.Decoder(_Args, strict=False).decode
_decode_dims = msgspec.json.Decoder(_Dims).decode


@lru_cache(4096)
def _shapes(text: bytes) -> tuple[tuple[int, ...], ...]:
    """Of the arguments that are single tensors."""
    listed = msgspec.json.decode(text)
    lists = (each for each in (listed if type(listed) is list else ()) if type(each) is list)
    return tuple(tuple(each) for each in lists if each and all(type(n) is int for n in each))


def read_chrome(data: bytes) -> Trace:
    file = _decode(data)
    trace = Trace("torch trace")
    kind_of_call = lru_cache(call_kind)
    try:
        for event in file.trace_events:
            if event is None or event.ph != "X":
                continue
            category, name = str(event.cat).lower(), str(event.name)
            if category in _KINDS:
                trace.intervals.append(_interval(event, _KINDS[category], name))
            elif category in _RUNTIME:
                correlation = _decode_args(event.args).correlation
                call = HostCall(*_span(event), kind_of_call(name), str(event.tid), correlation)
                trace.host_calls.append(call)
            elif category in _OPERATORS and not name.startswith("ProfilerStep#"):
                shapes = _shapes(bytes(_decode_dims(event.args).dims))
                trace.operators.append(Operator(*_span(event), str(event.tid), name, shapes))
            elif name.startswith("ProfilerStep#") and not category.startswith("gpu"):
                trace.steps += 1
            elif name == PAUSE_MARK and not category.startswith("gpu"):
                trace.pauses.append(sum(_span(event)) // 2)
            elif name.startswith(LINE_MARK) and not category.startswith("gpu"):
                trace.line_marks.append((_span(event)[0], int(name.removeprefix(LINE_MARK))))
    except (ArithmeticError, ValueError, TypeError, msgspec.DecodeError):
        raise InputError(f"its {category} event {name[:60]!r} is damaged") from None
    if not trace.intervals and b'"/device:' in data:
        trace.why_empty = "this is JAX's viewer copy; open the .xplane.pb file beside it"
    trace.facts = _device_names(file.device_properties, {op.device for op in trace.intervals})
    return trace


def _decode(data: bytes) -> _File:
    """torch copies names into its JSON unescaped: control characters, and bytes of any encoding."""
    text = data.translate(_CONTROLS_AS_SPACES).decode("utf-8-sig", errors="replace")
    if text[:64].lstrip().startswith("["):
        text = f'{{"traceEvents":{text}}}'
    try:
        return msgspec.json.decode(text, type=_File)
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"the trace is cut short or damaged ({error}): export it again") from None


def _interval(event: _Event, kind: Kind, name: str) -> Interval:
    args = _decode_args(event.args)
    device = int(event.pid) if args.device is None else args.device
    interval = Interval(*_span(event), device, kind, name, args.correlation, args.grid, args.block)
    if kind != "copy":
        return interval
    pageable = True if "Pageable" in name else False if "Pinned" in name else None
    return interval._replace(direction=copy_direction(name), bytes=args.bytes, pageable=pageable)


def _span(event: _Event) -> tuple[int, int]:
    start = _nanoseconds(event.ts)
    return start, start + _nanoseconds(event.dur)


def _nanoseconds(microseconds: Raw) -> int:
    # Microseconds since 1970 leave a float no room for the decimals.
    value = Decimal(bytes(microseconds).decode().strip('"')) * 1000
    if not abs(value) < LATEST:
        raise ValueError(value)
    return int(value)


def _device_names(properties: Any, used: set[int]) -> dict[str, str]:
    return {
        f"GPU {device['id']}": str(device.get("name"))
        for device in (properties if isinstance(properties, list) else ())
        if isinstance(device, dict) and isinstance(device.get("id"), int) and device["id"] in used
    }
