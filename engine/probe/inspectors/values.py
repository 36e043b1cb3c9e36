"""Takes small fingerprints of what code returns, so that two processes' results can be compared."""

import hashlib
import math
import numbers
import random
import struct
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from .records import Value

# A sketch adds up an array's elements with random signs, into COLUMNS × SIGNS sums. The distance
# between two sketches is that between their arrays, to about a tenth. COLUMNS is prime, so that an
# array's own rows do not line up with them.
COLUMNS, SIGNS = 31, 4
EXACT = COLUMNS * SIGNS  # up to this many elements are kept as they are
MOST_ELEMENTS = 1 << 22  # of a larger array, an even sample counts
MOST_VALUES, DEEPEST = 4000, 12
_NARROW = {"bfloat16": 8, "float16": 11, "float32": 24}  # with the bits of their mantissas


def named_leaves(
    value: Any, path: str = "", seen: tuple[int, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """Arrays, numbers and texts, in any nesting, each with its path."""
    if is_array(value) or isinstance(value, numbers.Number | str | bytes):
        yield path, value
        return
    if value is None or callable(value) or id(value) in seen or len(seen) > DEEPEST:
        return
    inner: Any
    if isinstance(value, Mapping):
        inner = sorted(((f"[{key!r}]", each) for key, each in value.items()), key=lambda p: p[0])
    elif isinstance(value, set | frozenset):
        yield path, " ".join(sorted(map(repr, value)))
        return
    elif isinstance(value, range) and value[1:]:
        yield path, value
        return
    elif isinstance(value, list | tuple | range | bytearray):
        kinds = set(map(type, value))
        if len(value) > 1 and kinds <= {int, float, bool}:
            yield path, value
            return
        if kinds == {str}:
            yield path, "\n".join(value)  # type: ignore[arg-type]
            return
        inner = ((f"[{at}]", each) for at, each in enumerate(value))
    else:
        names = [*getattr(value, "__dict__", ()), *getattr(value, "__dataclass_fields__", ())]
        public = (name for name in dict.fromkeys(names) if not name.startswith("_"))
        inner = ((f".{name}", getattr(value, name, None)) for name in public)
    for step, each in inner:
        yield from named_leaves(each, path + step, (*seen, id(value)))


def is_array(value: Any) -> bool:
    return hasattr(type(value), "__array__") and hasattr(value, "shape")


def values_of(result: Any, name: str, most: int = MOST_ELEMENTS) -> list[Value]:
    leaves = zip(named_leaves(result, name), range(MOST_VALUES), strict=False)
    return [fingerprint(leaf, path, most) for (path, leaf), _ in leaves]


def fingerprint(leaf: Any, path: str, most: int = MOST_ELEMENTS) -> Value:
    if isinstance(leaf, str | bytes):
        data = leaf.encode(errors="replace") if isinstance(leaf, str) else leaf
        return Value(path, [len(data)], "text", digest_of(data))
    if type(leaf) in (int, bool):  # these two need no NumPy, and get the digests that it would give
        data = leaf.to_bytes(max(8, (leaf.bit_length() + 8) // 8), sys.byteorder, signed=True)
        return Value(path, [], "integer", digest_of(data), [float(leaf) if len(data) < 99 else 0.0])
    if type(leaf) is float:
        kept = [leaf if math.isfinite(leaf) else 0.0]
        return Value(path, [], "float64", digest_of(struct.pack("d", leaf)), kept, _odd_one(leaf))
    flat, shape, kind = sample(leaf, most)
    if kind == "text":
        return Value(path, shape, kind, digest_of(repr(flat.tolist()).encode()))
    import numpy as np

    digest, finite = digest_of(flat.tobytes()), np.isfinite(flat)
    flat = flat.astype(np.float64)
    odd = ""
    if not finite.all():
        odd = digest_of(np.where(finite, 0, np.nan_to_num(flat, nan=1)).tobytes())
    flat[~finite] = 0.0
    odd = _odd_one(float(sample(leaf, 1)[0][0])) if odd and len(flat) == 1 else odd
    kind = _narrowest(flat, kind)
    if len(flat) > EXACT:
        rows = np.pad(flat, (0, -len(flat) % COLUMNS)).reshape(-1, COLUMNS)
        bits = np.unpackbits(np.frombuffer(random.Random(0).randbytes(len(rows)), np.uint8))
        flat = (bits.reshape(-1, 8)[:, :SIGNS].T * 2.0 - 1) @ rows / math.sqrt(SIGNS)
    return Value(path, shape, kind, digest, flat.ravel().tolist(), odd)


def sampled(leaf: Any, path: str) -> Value:
    """A few elements as they are, so that their changes can be compared one by one."""
    return replace(fingerprint(leaf, path, EXACT), shape=list(leaf.shape))


def sample(leaf: Any, most: int) -> tuple[Any, list[int], str]:
    """At most so many of its elements, evenly spaced, in a flat NumPy array. With them come its
    shape and its format."""
    import numpy as np

    torch = sys.modules.get("torch")
    if torch and isinstance(leaf, torch.Tensor):
        leaf = leaf.detach()
        leaf = leaf.to_local() if hasattr(leaf, "to_local") else leaf  # this rank's shard
        leaf = leaf.dequantize() if leaf.is_quantized else leaf.to_dense()
        kind, shape = str(leaf.dtype).removeprefix("torch."), list(leaf.shape)
        flat = leaf.reshape(-1)[:: _stride(leaf.numel(), most)].cpu().resolve_conj()
        flat = (flat.float() if flat.is_floating_point() and flat.itemsize < 4 else flat).numpy()
    elif isinstance(leaf, range):  # which may be longer than any array could be
        kind, shape, flat = "int", [len(leaf)], np.array(leaf[:: _stride(len(leaf), most)])
    else:
        is_key = "key<" in str(getattr(leaf, "dtype", ""))
        array = np.asarray(sys.modules["jax"].random.key_data(leaf) if is_key else leaf)
        kind, shape = array.dtype.name, list(array.shape)
        flat = array.reshape(-1)[:: _stride(array.size, most)]
    if "complex" in kind:
        return np.stack([flat.real, flat.imag], 1).ravel(), shape, flat.real.dtype.name
    if "float" in kind:
        return flat.astype(np.float32) if flat.itemsize < 4 else flat, shape, kind
    is_whole = "int" in kind or kind == "bool"
    return (flat.astype(np.int64), shape, "integer") if is_whole else (flat, shape, "text")


def _stride(size: int, most: int) -> int:
    """Odd, so that it does not keep to one column."""
    return 1 if size <= most else -(-size // most) | 1


def _narrowest(flat: Any, kind: str) -> str:
    """A result may have been computed in fewer bits than it is returned in."""
    import numpy as np

    some = flat[:: _stride(len(flat), 1024)]
    if kind not in ("float32", "float64") or len(np.unique(some[some % 1 != 0])) < COLUMNS:
        return kind
    mantissas = np.frexp(some)[0]
    return next((name for name, n in _NARROW.items() if not (mantissas * 2**n % 1).any()), kind)


def _odd_one(number: float) -> str:
    return "" if math.isfinite(number) else str(number)


def digest_of(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()
