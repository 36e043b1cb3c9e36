"""Edits keep a file's own style, and their patch is one that git takes."""

import ast
import subprocess
from types import SimpleNamespace

import pytest

from costtui.engine.errors import InputError
from costtui.engine.remedies.catalogue import no_sync
from costtui.engine.remedies.patch import Patch
from costtui.engine.remedies.source import Skip, Source


@pytest.fixture
def source(tmp_path):
    def make(text, name="train.py"):
        (tmp_path / name).write_bytes(text.encode())
        return Source(str(tmp_path / name))

    return make


@pytest.mark.parametrize(
    "before, after",
    [
        ("f()", "f(n=4)"),
        ("f(a)", "f(a, n=4)"),
        ("f(a,)", "f(a, n=4)"),
        ("f((a))  # (b)", "f((a), n=4)  # (b)"),
        ("f('é', n=0, m=1)", "f('é', n=4, m=1)"),
        ("f(a, b, 0)", "f(a, b, 4)"),
        ("f(\n    a,  # why\n)", "f(\n    a,  # why\n    n=4,\n)"),
        ("f(\n    a  # why\n)", "f(\n    a, n=4  # why\n)"),
        ("f(a, **more)", "f(a, **more, n=4)"),
        ("more = dict(n=1)\nf(a, **more)", 'more = dict(n=1)\nf(a, **{**more, "n": 4})'),
    ],
)
def test_a_keyword_is_set_however_the_call_is_written(source, before, after):
    own = source(before + "\n")
    assert own.edited(own.set_keyword(own.calls("f")[0], "n", 4, place=2)) == after + "\n"


def test_edits_of_several_remedies_nest_and_leave_texts_alone(source):
    own = source('for x in xs:\n\t# first\n\ty = f(x, """a\nb""")\n\tg(y)\n\tgc.collect()\n\th()\n')
    first, second, collect, _ = own.tree.body[0].body
    edits = [
        *own.wrap([first, second], "with outer():"),
        *own.wrap([first], "with inner():"),
        *own.set_keyword(own.calls("g")[0], "n", 1),
        *own.remove(collect),
        *own.module("torch", first)[1],
    ]
    assert own.edited(edits) == (
        "import torch\nfor x in xs:\n\t# first\n\twith outer():\n\t\twith inner():\n"
        '\t\t\ty = f(x, """a\nb""")\n\t\tg(y, n=1)\n\th()\n'
    )


@pytest.mark.parametrize(
    "before, after",
    [
        ("if a:\n    f()\n", "if a:\n    pass\n"),
        ("a = 1; f()\n", "a = 1; pass\n"),
        ("f()  # x\na = 1\n", "a = 1\n"),
    ],
)
def test_a_removed_statement_leaves_valid_code(source, before, after):
    own = source(before)
    assert own.edited(own.remove(own.parent(own.calls("f")[0]))) == after


def test_a_module_keeps_the_name_and_the_quotes_that_the_file_uses(source):
    own = source("import torch as th\nx = 'a'\nf()\n")
    name, imports = own.module("torch", last := own.tree.body[-1])
    assert own.edited(imports + own.before(last, f'{name}.g("b")')).endswith("th.g('b')\nf()\n")


def test_what_cannot_be_edited_is_skipped_with_the_reason(source, tmp_path):
    own = source("for x in xs: f(x)\n")
    with pytest.raises(Skip, match="more than one statement"):
        own.wrap(own.tree.body[0].body, "with g():")
    (tmp_path / "old.py").write_bytes(b"# coding: latin-1\nx = '\xe9'\n")
    with pytest.raises(Skip, match="UTF-8"):
        Source(str(tmp_path / "old.py"))


@pytest.mark.parametrize(
    "text, name",
    [
        ("import a\nf(1)\n", "train.py"),
        ("import a\r\n\r\nf(1)\r\n", "my train.py"),
        ("\ufeffimport a\n\x0c\nf(1)", "é.py"),
        ("#!/usr/bin/env python\nf(1)  # \u2028\n", "train.py"),
    ],
)
def test_git_and_watch_apply_the_patch_alike(source, tmp_path, text, name):
    own = source(text, name)
    last = own.tree.body[-1]
    new = own.edited([*own.set_keyword(last.value, "n", 4), *own.before(last, "g()")])
    ast.parse(new.encode())
    assert ("\r\n" in text) == (new.count("\n") == new.count("\r\n"))
    diff = Patch({own.file: (text, new)}).diff(str(tmp_path))
    assert Patch.applying(diff, tmp_path, {}).texts == {own.file: (text, new)}
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=tmp_path, check=True)
    assert (tmp_path / name).read_bytes() == new.encode()
    with pytest.raises(InputError, match="has changed"):
        Patch.applying(diff, tmp_path, {})


@pytest.mark.parametrize(
    "text, name",
    [
        ("import torch as t\nt.cuda.empty_cache()", "torch.cuda.empty_cache"),
        ("import torch.nn\ntorch.cuda.empty_cache()", "torch.cuda.empty_cache"),
        ("from torch import cuda as c\nc.empty_cache()", "torch.cuda.empty_cache"),
        ("import gc\nbuffer.collect(device='cuda')", ""),
    ],
)
def test_a_call_is_named_through_the_files_imports(source, text, name):
    own = source(text + "\n")
    assert own.full_name(own.every(ast.Call)[0]) == name


@pytest.mark.parametrize("passes", ["n", "n or 1", "n if n else 1", "1 << 2"])
def test_gradients_are_exchanged_in_the_last_pass_however_the_passes_are_counted(source, passes):
    own = source(f"for at in range({passes}):\n    forward()\nupdate()\n")
    (loop, update), site = own.tree.body, object()
    script = SimpleNamespace(of_kind=lambda kind: [site], statement=lambda site: (own, update))
    test = no_sync._updates(script, own, loop.body[0])
    assert [eval(test, {"n": 4, "at": at}) for at in range(4)] == [False, False, False, True]
