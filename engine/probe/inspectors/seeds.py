"""Makes code repeat, so that its results can be compared with those of another process."""

import os
import random
import sys
from typing import Any

from ..unseen import after_import, calling

_SEEDS = {"random": "seed", "numpy.random": "seed", "torch": "manual_seed"}
_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout")
autocasts: set[str] = set()  # the formats that torch's autocast has been entered with


def seed_on_import() -> None:
    """Code that sets seeds of its own still gets those."""
    for name in _SEEDS:
        after_import(name, lambda module: _seed(module, 0))
    after_import("numpy.random", lambda _: seed_new_generators(os.environ.get("RANK", 0)))


def seed_new_generators(seed: int | str) -> None:
    """Those that NumPy makes without a seed, as in `default_rng()`."""
    module: Any = sys.modules["numpy.random.bit_generator"]
    module.randbits = random.Random(seed).getrandbits


def seed_all(seed: int) -> None:
    for module in filter(None, map(sys.modules.get, _SEEDS)):
        _seed(module, seed)


def _seed(module: Any, seed: int) -> None:
    rank = os.environ.get("RANK", "")
    if function := getattr(module, _SEEDS.get(module.__name__, ""), None):
        function(1000 * seed + int(rank if rank.isdigit() else 0))


def stream() -> str:
    """Tells whether the same random numbers have been drawn."""
    states: list[Any] = []
    if hasattr(module := sys.modules.get("random"), "getstate"):
        states.append(module.getstate()[1])  # type: ignore[union-attr]
    if module := sys.modules.get("numpy.random"):
        states += [(*(state := module.get_state())[1].tolist(), state[2])]
    if torch := sys.modules.get("torch"):
        states.append(tuple(torch.get_rng_state().tolist()))
        states += [tuple(each.get_state().tolist()) for each in torch.cuda.default_generators]
    return str(hash(tuple(states)))


def note_autocasts() -> None:
    def hook(torch: Any) -> None:
        enter = torch.autocast.__enter__

        def __enter__(context: Any) -> Any:
            if not torch.compiler.is_compiling() and context._enabled:
                autocasts.add(str(context.fast_dtype).removeprefix("torch."))
            return enter(context)

        torch.autocast.__enter__ = calling(enter, __enter__)

    after_import("torch", hook)


def torch_formats() -> list[str]:
    """Those that results may have passed through, whatever they are returned in."""
    torch = sys.modules.get("torch")
    on_gpu = torch is not None and torch.cuda.is_initialized()
    return [*autocasts, *["tf32"] * on_gpu]  # cuDNN's convolutions use it by default


def without_dropout() -> None:
    """A compiler, another format or a fused kernel draws other masks from the same seed. So dropout
    becomes a factor, which still shows a changed rate. This process is then not to be timed."""

    def hook(torch: Any) -> None:
        functional, attend = torch.nn.functional, torch.nn.functional.scaled_dot_product_attention

        def dropout(
            input: Any, p: float = 0.5, training: bool = True, inplace: bool = False
        ) -> Any:
            return input * (1 + p) if training and p else input

        def attention(
            query: Any, key: Any, value: Any, attn_mask: Any = None, dropout_p: float = 0.0,
            *args: Any, **kwargs: Any,
        ) -> Any:  # fmt: skip
            return dropout(attend(query, key, value, attn_mask, 0.0, *args, **kwargs), dropout_p)

        for name in _DROPOUTS:
            setattr(functional, name, dropout)
        functional.scaled_dot_product_attention = attention

    after_import("torch", hook)
    after_import("torch._inductor.config", lambda config: setattr(config, "fallback_random", True))
