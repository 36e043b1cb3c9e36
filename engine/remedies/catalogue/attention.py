"""Has a transformers model use torch's fused attention."""

import ast
from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("torch",)


def propose(script: Script) -> Iterator[Option]:
    if script.model.facts["attention"] != "eager":
        raise Skip("the model is no transformers model with eager attention")
    if any("output_attentions" in source.text for source in script.sources()):
        raise Skip("the script asks for the weights of attention")
    edits = [
        edit
        for source in script.sources()
        for each in source.every(ast.keyword)
        if each.arg in ("attn_implementation", "_attn_implementation")
        for edit in source.replace(each.value, '"sdpa"')
    ]
    yield Option(
        "fused attention",
        Stage.SETTINGS,
        script.in_model,
        edits or script.before_loop('{model}.set_attn_implementation("sdpa")', script.model),
        caveat="The model can no longer return the weights of attention.",
    )
