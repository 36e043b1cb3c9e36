"""Textual's private names are used only in `tui/terminal`, and this release still has them."""

import ast
import importlib
import inspect
import re
import sys
from functools import cache
from pathlib import Path

import pytest
from textual._compositor import Compositor
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.screen import Screen
from textual.widgets import DataTable

import costtui.tui

TUI = Path(costtui.tui.__file__).parent
# Each private name that `tui/terminal` reads or overrides, by the class that must have it.
USED = {
    App: ["_batch_count", "_close_messages_no_wait", "_display", "_driver", "_exception"],
    Screen: ["_callbacks", "_compositor", "_compositor_refresh", "_dirty_widgets", "_is_mounted"],
    Compositor: ["_full_map"],
    DataTable: ["_update_dimensions"],
    LinuxDriver: ["_disable_mouse_support", "_enable_mouse_support", "_file"],
}
USED[App] += ["_fatal_error", "_handle_exception", "_registry"]
USED[Screen] += ["_layout_required", "_layout_updates", "_repaint_required", "_scroll_required"]
USED[Screen] += ["_refresh_layout"]
USED[LinuxDriver] += ["_must_signal_resume", "_sigcont_application"]
LISTED = {name for names in USED.values() for name in names}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def nodes(source):
    return list(ast.walk(ast.parse(source)))


@cache
def assigned_in(module):
    """The private attributes that each class of one of Textual's modules assigns."""
    classes = re.split(r"^class (\w+)", inspect.getsource(sys.modules[module]), flags=re.MULTILINE)
    bodies = zip(classes[1::2], classes[2::2], strict=True)
    return {name: set(re.findall(r"self\.(_\w+)(?::.*?)? = ", body)) for name, body in bodies}


def names_of(cls):
    """Its attributes, and those that the methods of it and its bases assign."""
    bases = (base for base in cls.__mro__ if base.__module__.startswith("textual"))
    return set(dir(cls)).union(*(assigned_in(base.__module__)[base.__name__] for base in bases))


def borrowed_names(path):
    """Private attributes that a module reads without defining, and modules that it imports."""
    every = nodes(path.read_text())
    attributes = [node for node in every if isinstance(node, ast.Attribute)]
    own = {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    own |= {n.name for n in every if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)}
    own |= {n.id for n in every if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    imports = [n for n in every if isinstance(n, ast.ImportFrom) and "._" in (n.module or "")]
    return {node.attr for node in attributes if is_private(node.attr)} - own, imports


@pytest.mark.parametrize("cls", USED)
def test_the_private_names_exist(cls):
    assert set(USED[cls]) <= names_of(cls)


def test_the_terminal_package_uses_no_others():
    for path in (TUI / "terminal").glob("*.py"):
        attributes, imports = borrowed_names(path)
        assert attributes <= LISTED, path
        for node in imports:
            module = importlib.import_module(node.module)
            assert all(hasattr(module, alias.name) for alias in node.names), path


def test_no_other_package_uses_one():
    paths = [path for name in ("app", "plot") for path in (TUI / name).rglob("*.py")]
    assert len(paths) > 15
    for path in paths:
        assert borrowed_names(path) == (set(), []), path


def test_no_class_of_the_app_overrides_a_private_name_even_by_accident():
    for path in (TUI / "app").rglob("[a-z]*.py"):
        name = ".".join(path.relative_to(TUI).with_suffix("").parts)
        module = importlib.import_module(f"costtui.tui.{name}")
        for node in (node for node in nodes(path.read_text()) if isinstance(node, ast.ClassDef)):
            cls = getattr(module, node.name, object)
            inside = list(ast.walk(node))
            own = {n.attr for n in inside if isinstance(n, ast.Attribute)}
            own |= {n.name for n in inside if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)}
            for base in (base for base in cls.__mro__ if base.__module__.startswith("textual")):
                assert not set(filter(is_private, own)) & names_of(base), (cls, base)
