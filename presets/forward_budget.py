"""A decoder's forward pass against the sum of its parts, built in or from Hugging Face."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

import costtui as ct

from ._workloads import decoder, pretrained, torch_device
from ._workloads.variants import choose

REQUIRES = ["torch"]

FULL_NEEDS = 14e9  # bytes: 8 GB of weights, and room for the longest prompt

study = ct.Study("forward-budget", __doc__)
MODEL = study.option("model", "", "a Hugging Face model's name or folder (needs transformers)")
FULL = study.option(
    "full",
    not MODEL and torch_device.on_gpu() and torch_device.memory() >= FULL_NEEDS,
    "the shapes of Gemma 3 4B, which take 8 GB in bfloat16",
)
PROMPT = study.option("prompt", "The capital of France is", "repeated or cut to each size")
DTYPE = torch_device.dtype(
    study.option("dtype", "bfloat16" if FULL else "float32", "float32, bfloat16 or float16")
)

SMALL = decoder.Shape(12, 256, 1024, heads=4, key_heads=2, head=64, vocabulary=32_768)
SHAPE = decoder.GEMMA_3_4B if FULL else SMALL
if torch_device.on_gpu():  # up to about 1,000 tokens, an H100 outruns the host's launches
    TOKENS = [16, 64, 256, 1024, 2048, 4096, 8192]
elif FULL:
    TOKENS = [16, 64, 256, 1024]
else:
    TOKENS = [16, 32, 64, 128] if ct.quick() else [16, 32, 64, 128, 256]

if not PROMPT:
    raise ct.InputError("--set prompt: the prompt is empty")

Call = Callable[[], Any]


@cache
def _decoder() -> decoder.Decoder:
    return decoder.build(SHAPE, ct.device(), DTYPE)


def _ids(tokens: int) -> Tensor:
    return decoder.fill(list(PROMPT.encode()), tokens, ct.device())


def _first_layer(tokens: int) -> tuple[Any, Tensor, decoder.Rotation]:
    """The layer and its real inputs."""
    return _decoder().layers[0], *_decoder().embed(_ids(tokens))


def forward(tokens: int) -> Call:
    model, ids = _decoder(), _ids(tokens)
    return lambda: model(ids)


def embedding(tokens: int) -> Call:
    model, ids = _decoder(), _ids(tokens)
    return lambda: model.embed(ids)


def norm(tokens: int) -> Call:
    first, hidden, _ = _first_layer(tokens)
    one = first.norms[0]
    return lambda: one(hidden)


def projections(tokens: int) -> Call:
    first, hidden, _ = _first_layer(tokens)
    block = first.attention
    return lambda: (block.out(block.query(hidden)), block.key(hidden), block.value(hidden))


def attention(tokens: int) -> Call:
    first, hidden, rotation = _first_layer(tokens)
    return lambda: first.attention(hidden, rotation)


def feed_forward(tokens: int) -> Call:
    first, hidden, _ = _first_layer(tokens)
    return lambda: first.feed_forward(hidden)


def layer(tokens: int) -> Call:
    first, hidden, rotation = _first_layer(tokens)
    return lambda: first(hidden, rotation)


def residual_add(tokens: int) -> Call:
    _, hidden, _ = _first_layer(tokens)
    update = hidden.clone()
    return lambda: hidden + update


def allocation(tokens: int) -> Call:
    _, hidden, _ = _first_layer(tokens)
    return lambda: torch.empty_like(hidden)


def layers(tokens: int, order: str) -> Call:
    first, start, rotation = _first_layer(tokens)
    stack = choose(order, in_turn=list(_decoder().layers), repeated=[first] * SHAPE.layers)

    def run() -> Tensor:
        hidden = start
        for each in stack:
            hidden = each(hidden, rotation)
        return hidden

    return run


def logits() -> Call:
    model, (_, hidden, _) = _decoder(), _first_layer(1)
    return lambda: model.logits(hidden)


def softmax_top_k() -> Call:
    scores = logits()()
    return lambda: decoder.likeliest(scores)


def _declare_built_in() -> None:
    """The functions above become cases only here, since a pretrained model has its own."""
    # Build the model while the study loads. In a case's set-up that would count against --max-time,
    # and at full size on a CPU it takes a minute.
    _decoder()
    tokens = ct.Size(TOKENS, unit="token")
    swept, single = study.case(tokens=tokens), study.case()
    depth = SHAPE.layers
    study.budget(
        "forward",
        total=swept(forward),
        parts=swept(embedding)
        + depth * (decoder.Layer.NORMS * swept(norm) + swept(attention) + swept(feed_forward))
        + single(logits)
        + single(softmax_top_k),
        memo=depth * (swept(layer) + swept(projections))
        + depth * decoder.Layer.RESIDUAL_ADDS * swept(residual_add)
        + depth * decoder.tensors_per_layer() * swept(allocation),
    )
    stack = study.case(tokens=tokens, order=["repeated", "in_turn"])(layers)
    study.expect(
        "cache",
        measured=stack.where(order="in_turn"),
        against=stack.where(order="repeated"),
        cache=True,
    )


def _declare_pretrained() -> None:
    model, ids = pretrained.load(MODEL, PROMPT, ct.device(), DTYPE)
    sizes = {min(size, model.longest or size) for size in [len(ids), *TOKENS]}
    ct.module_budget(
        model,
        lambda tokens: decoder.fill(ids, tokens, ct.device()),
        study=study,
        tokens=ct.Size(sizes, unit="token"),
    )


if MODEL:
    _declare_pretrained()
else:
    _declare_built_in()
