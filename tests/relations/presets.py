"""Loading a preset as the worker does, and calling its cases without timing them."""

import importlib.util
from contextlib import contextmanager
from unittest import mock

import costtui as ct
from costtui.engine.declare import context
from costtui.engine.declare.expand import expand


@contextmanager
def preset(name, device="cpu", quick=True, **settings):
    """A fresh copy of the preset's module, as `--quick`, `--device` and these settings make it."""
    with mock.patch.multiple(context.current, quick=quick, device=device, settings=settings):
        spec = importlib.util.find_spec(f"costtui.presets.{name}")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        yield module


def call_each(study, **sizes):
    """Each series' result at its smallest size, or the reason that it is skipped."""
    results = {}
    for series in expand(study, sizes, []):
        label = " ".join([series.case.name, *map(str, series.params.values())])
        try:
            timed = series.case(**series.arguments(series.sizes[0]))
        except ct.Skip as reason:
            results[label] = str(reason)
            continue
        if getattr(timed, "before", None):
            timed.before()
        results[label] = getattr(timed, "call", timed)()
    return results
