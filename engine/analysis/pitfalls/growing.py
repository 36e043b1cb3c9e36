"""`growing-state`: each call leaves something behind that the next pays for."""

from ...units import format_bytes, format_seconds
from ..finding import Said
from ..series import Series, slowing
from .wording import at_size


def growing_state(series: Series) -> Said | None:
    slower = slowing(series.points)
    leaking = [each for each in series.points if each.accumulation and each.accumulation.bytes]
    point = slower[0] if slower else leaking[-1] if leaking else None
    if point is None or (grown := point.accumulation) is None:
        return None
    sentences, noun = [], series.noun
    if slower and grown.seconds:
        sentences.append(
            f"Each {noun}{at_size(series, point)} takes {format_seconds(grown.seconds, 2)} more "
            f"than the one before: {grown.rise:.2g}× as long after {grown.calls:,} {noun}s. The "
            f"times depend on how many {noun}s were made, so they are not fitted."
        )
    if leaking and (leak := leaking[-1].accumulation) and leak.bytes:
        sentences.append(
            f"Each {noun}{at_size(series, leaking[-1])} keeps {format_bytes(leak.bytes)} more "
            f"memory, and still did after {leak.calls:,} {noun}s."
        )
    step = (
        "Find the cache, list or graph that builds up. If it is meant to, reset it before each "
        "call with ct.Timed(call, before=reset), and make its length the size."
    )
    return " ".join(sentences), step, point.size
