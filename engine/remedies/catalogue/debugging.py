"""Turns off the modes for debugging that were left on."""

import ast
from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Edit, Skip, called, keyword_of

FRAMEWORKS = ("torch", "jax")
_ANOMALY = "anomaly detection"
_MODULES = ("torch.autograd", "torch.autograd.anomaly_mode")
_SWITCHES = ("torch.set_anomaly_enabled", *(f"{name}.set_detect_anomaly" for name in _MODULES))


def propose(script: Script) -> Iterator[Option]:
    if not (modes := script.process.seen.modes):
        raise Skip("no mode for debugging is on")
    edits, env = list[Edit](), dict[str, str]()
    for mode in modes:
        own = _anomaly(script) if mode == _ANOMALY else _setting(script, mode)
        if not own and mode == _ANOMALY:
            raise Skip("the line that turns anomaly detection on was not found")
        edits, env = edits + own, env | ({} if own else {mode.upper(): "0"})
    lost = "A NaN is no longer reported where it arises."
    if modes == ("CUDA_LAUNCH_BLOCKING",):
        lost = "An error on the GPU may be reported at a later line."
    label = f"{', '.join(modes)} off"
    yield Option(label, Stage.WASTE, script.step, edits, env, check="harmless", caveat=lost)


def _anomaly(script: Script) -> list[Edit]:
    edits = []
    for source, call in script.calls_of(*_SWITCHES):
        edits += source.set_keyword(call, "mode", False, 0)
    for source, call in script.calls_of(*(f"{module}.detect_anomaly" for module in _MODULES)):
        torch, imports = source.module("torch", call)
        edits += imports + source.replace(call, f"{torch}.autograd.set_detect_anomaly(False)")
    for source, call in script.calls("Trainer"):
        if keyword_of(call, "detect_anomaly"):
            edits += source.set_keyword(call, "detect_anomaly", False)
    return edits


def _setting(script: Script, name: str) -> list[Edit]:
    """In `jax.config.update(NAME, ...)`, or in `os.environ[NAME] = ...`."""
    edits = []
    for source in script.sources():
        for text in source.every(ast.Constant):
            if str(text.value).upper() != name.upper():
                continue
            holder, off = source.parent(text), '"0"' if str(text.value).isupper() else "False"
            if isinstance(holder, ast.Call) and called(holder) in ("update", "setdefault"):
                edits += [each for value in holder.args[1:2] for each in source.replace(value, off)]
            elif isinstance(holder, ast.Subscript):
                statement = source.parent(holder)
                if isinstance(statement, ast.Assign) and holder in statement.targets:
                    edits += source.replace(statement.value, off)
    return edits
