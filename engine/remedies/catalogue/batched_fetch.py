"""Takes a whole batch from a TensorDataset by one indexing, and not sample by sample."""

import ast
from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip, keyword_of

FRAMEWORKS = ("torch", "jax")
_CLASS = """class BatchedTensors({torch}.utils.data.TensorDataset):
\t__getitems__ = {torch}.utils.data.TensorDataset.__getitem__

"""


def propose(script: Script) -> Iterator[Option]:
    if not script.loader.facts["tensors"]:
        raise Skip("the dataset is no plain TensorDataset with the default collate_fn")
    source, call = script.loader_call()
    if not (dataset := keyword_of(call, "dataset") or next(iter(call.args), None)):
        raise Skip("the DataLoader's dataset is not given by itself")
    # At the top level, since a worker may have to unpickle it.
    top = next(each for each in source.around(call) if each in source.tree.body)
    assert isinstance(top, ast.stmt)
    torch, imports = source.module("torch", top)
    whole = "{}[:]" if isinstance(dataset, ast.Name | ast.Call | ast.Attribute) else "({})[:]"
    edits = [
        *imports,
        *source.before(top, _CLASS.format(torch=torch)),
        *source.replace(dataset, f"BatchedTensors(*{whole})"),
        *source.set_keyword(call, "collate_fn", "list", 6),
    ]
    wait = script.phase("data")
    yield Option(
        "batches fetched at once", Stage.WASTE, wait, edits, check="samples", slot="loader"
    )
