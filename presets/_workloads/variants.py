"""Picking a variant by name, so that a mistyped `--set` fails instead of timing another one."""

from typing import TypeVar

import costtui as ct

T = TypeVar("T")


def choose(name: str, /, **variants: T) -> T:
    if name not in variants:
        raise ct.InputError(f"{name!r} is not one of {', '.join(variants)}")
    return variants[name]
