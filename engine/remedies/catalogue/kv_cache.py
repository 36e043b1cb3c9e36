"""Has `generate` keep the keys and values of earlier tokens, and on a GPU in a static cache."""

from collections.abc import Iterator

from ..option import Option, Stage
from ..script import Script
from ..source import Skip, keyword_of

FRAMEWORKS = ("torch",)


def propose(script: Script) -> Iterator[Option]:
    site = script.model
    if not script.generates:
        raise Skip("the script does not generate with transformers")
    source = script.source(site.stack[site.entry][0])
    call = source.call_at(site.stack[site.entry][1], "generate")
    cached = source.set_keyword(call, "use_cache", True) * (not site.facts["cached"])
    if cached:
        yield Option("KV cache", Stage.WASTE, script.in_model, cached)
    if script.on_gpu and not keyword_of(call, "cache_implementation"):
        yield Option(
            "static KV cache",
            Stage.COMPILERS,
            script.in_model,
            cached + source.set_keyword(call, "cache_implementation", '"static"'),
            caveat="It compiles again for each new batch size and greater length.",
            compiles=True,
        )
    elif not cached:
        raise Skip("generation has a cache already")
