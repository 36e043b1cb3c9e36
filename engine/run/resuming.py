"""Whether a saved run may be continued here: new samples must measure the same thing."""

from collections.abc import Iterator

from ..errors import InputError
from ..session.events import Described, Started
from ..session.node import Node
from ..session.session import Session
from ..session.spec import StudySpec


def check_node(session: Session, now: Started) -> None:
    """Another node of the same kind will do, since a new allocation rarely gets the old one."""
    before = next((event for event in session.events if isinstance(event, Started)), None)
    if before:
        _refuse("the hardware", _differences(_hardware(before.node), _hardware(now.node)))
        _refuse("the environment", _differences(_settings(before), _settings(now)))


def check_study(before: StudySpec, now: StudySpec) -> None:
    if (before.source or "").lstrip("\ufeff").splitlines() != (now.source or "").splitlines():
        _refuse("the study", iter([f"{now.file or now.name} has been edited"]))
    if (before.series, before.ranks) != (now.series, now.ranks):
        _refuse("the study", iter(["it declares other cases or sizes"]))


def check_facts(session: Session, facts: dict[str, str]) -> None:
    before: dict[str, str] = {}
    for event in session.events:
        if isinstance(event, Described):
            before |= event.facts
    versions = {"python", "numpy", "torch", "jax", "triton", "transformers"}
    shared = versions & before.keys() & facts.keys()
    _refuse("the software", _differences(*({k: d[k] for k in shared} for d in (before, facts))))


def _hardware(node: Node) -> dict[str, str]:
    gpus = ", ".join(sorted({gpu.name or "unknown" for gpu in node.gpus})) or "none"
    return {"the CPU": node.cpu, "usable cores": f"{node.usable_cores or 0:g}", "the GPU": gpus}


def _settings(started: Started) -> dict[str, str]:
    return {name: value for name, value in started.env.items() if name != "CUDA_VISIBLE_DEVICES"}


def _differences(before: dict[str, str], now: dict[str, str]) -> Iterator[str]:
    for name in sorted(before.keys() | now.keys()):
        if before.get(name) != now.get(name):
            yield f"{name} was {before.get(name, 'unset')} and is {now.get(name, 'unset')}"


def _refuse(what: str, changes: Iterator[str]) -> None:
    if change := next(changes, None):
        raise InputError(f"cannot resume, since {what} has changed ({change}): start a new run")
