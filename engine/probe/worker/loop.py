"""Calls one function of a study for ever, so that `tune` can treat it as a script's step."""

import json
import linecache
import sys
from collections.abc import Callable
from dataclasses import replace
from importlib.machinery import SourceFileLoader
from typing import Any

from ...declare import context
from ...declare.expand import expand
from ...declare.timed import Command, Timed
from ...errors import InputError
from ..inspectors import devices
from . import loader
from .finishing import Finisher
from .prepare import arguments_of
from .protocol import StudyFile


def serve(request: str) -> None:
    fields, settings = json.loads(request)
    context.current.in_worker, context.current.settings = True, settings
    target = StudyFile(**fields, preset=False, source="")
    # A patch's text is in that cache once the file's code has been asked for.
    SourceFileLoader("study", target.path).get_code("study")
    try:
        timed = _timed(replace(target, source="".join(linecache.getlines(target.path))), settings)
    except InputError as error:
        sys.exit(str(error))
    arguments, finisher = arguments_of(timed), Finisher()

    def call(*given: Any) -> Any:
        result = finisher.finish(timed.call(*given))
        if jax := sys.modules.get("jax"):
            leaves, wait = devices.jax_leaves(jax, result)
            wait(leaves)
        return result

    step: Callable[..., Any] = sys.modules["_costtui.engine.probe.watch"].as_step(call)
    while True:
        step(*(arguments() if arguments else ()))


def _timed(target: StudyFile, settings: dict[str, str]) -> Timed:
    """At the largest size."""
    every = expand(loader.load(target), settings, ())
    if len(every) > 1:
        cases = sorted({each.case.name for each in every})
        how = f"name one of {', '.join(cases)}" if cases[1:] else "give each axis one value"
        raise InputError(f"tune takes one function at one setting: {how}")
    case, given = every[0].case, every[0].arguments(every[0].sizes[-1])
    made = case._function(**given)
    if isinstance(made, Command):
        raise InputError(f"{case.name} runs a program: give that to tune after --")
    if isinstance(made, Timed) or callable(made):
        return made if isinstance(made, Timed) else Timed(made)
    return Timed(lambda: case._function(**given))
