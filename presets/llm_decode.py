"""Prefill and decode with a KV cache, and the largest batch within a latency and a memory."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

import costtui as ct

from ._workloads import decoder, generation, pretrained, torch_device

REQUIRES = ["torch"]

TEXT = "The capital of France is"
ON_GPU = torch_device.on_gpu()

study = ct.Study("llm-decode", __doc__)
MODEL = study.option("model", "", "a Hugging Face model's name or folder (needs transformers)")
TOKENS = study.option("tokens", 16 if ON_GPU else 8, "new tokens for each request")
LATENCY = study.option("latency", "1s", "the plan's limit for a whole request")
MEMORY = study.option("memory", "", "the plan's limit, such as 24G; by default the device's")
DTYPE = torch_device.dtype(
    study.option("dtype", "bfloat16" if ON_GPU else "float32", "float32, bfloat16 or float16")
)

if ON_GPU:  # 0.3 billion weights
    SHAPE = decoder.Shape(16, 1024, 4096, heads=8, key_heads=4, head=128, vocabulary=32_768)
    BATCHES, PROMPTS = [1, 4, 16, 64], [128, 512, 2048]
else:
    SHAPE = decoder.Shape(4, 128, 512, heads=4, key_heads=2, head=32, vocabulary=4096)
    BATCHES, PROMPTS = [1, 2, 4, 8], [16, 32, 64] if MODEL or ct.quick() else [32, 64, 128]

if TOKENS < 1:
    raise ct.InputError(f"--set tokens={TOKENS}: a request needs at least one new token")

# Build the model while the study loads. In a case's set-up that would count against --max-time.
model: Any
if MODEL:
    model, IDS = pretrained.load(MODEL, TEXT, ct.device(), DTYPE)
    model.requires_grad_(False)
    LONGEST = model.longest
    PROMPTS = sorted({min(size, (LONGEST or size + TOKENS) - TOKENS) for size in PROMPTS})
else:
    model, IDS, LONGEST = decoder.build(SHAPE, ct.device(), DTYPE), list(TEXT.encode()), None


def _prompts(batch: int, prompt: int) -> Tensor:
    if LONGEST and prompt + TOKENS > LONGEST:
        raise ct.Skip(f"the model takes {LONGEST} tokens at the most")
    return decoder.fill(IDS, prompt, ct.device()).repeat(batch, 1)


def _start(ids: Tensor) -> generation.Generation:
    if MODEL:
        return generation.Pretrained(model)
    return generation.BuiltIn(model, len(ids), ids.shape[1] + TOKENS)


@study.case(batch=ct.Size(BATCHES, unit="prompt"), prompt=PROMPTS)
def prefill(batch: int, prompt: int) -> Callable[[], Tensor]:
    ids = _prompts(batch, prompt)
    return lambda: _start(ids).advance(ids)


@study.case(batch=ct.Size(BATCHES, unit="token"), prompt=PROMPTS)
def decode(batch: int, prompt: int) -> Callable[[], Tensor]:
    """One token for each sequence, always at the same position."""
    ids = _prompts(batch, prompt)
    state = _start(ids)
    token = state.advance(ids)

    def step() -> Tensor:
        following = state.advance(token)
        state.forget_last()
        return following

    return step


@study.case(batch=ct.Size(BATCHES, work=lambda batch: batch * TOKENS, unit="token"), prompt=PROMPTS)
def generate(batch: int, prompt: int) -> Callable[[], Iterator[Tensor]]:
    """A whole request, token by token."""
    ids = _prompts(batch, prompt)

    def tokens() -> Iterator[Tensor]:
        state, latest = _start(ids), ids
        for _ in range(TOKENS):
            yield (latest := state.advance(latest))

    return tokens


study.plan("Largest batch", generate, memory=MEMORY, latency=LATENCY)
