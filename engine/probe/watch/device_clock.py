"""Times the marks of torch on a CUDA device."""

import time
from collections import deque
from typing import Any

from ..inspectors.devices import torch_identity

LAST_WAIT = 0.5  # seconds, for the GPU at exit; a collective that is stuck would never end
_ABANDONED: list[object] = []


class DeviceClock:
    """Moves marks to the time at which a CUDA device reached them, without ever waiting for it.

    An event recorded at a mark completes when all the work queued before it has. So the time
    between two marks becomes what that phase adds to the step: its kernels where the device is
    behind, and the host's time where the device has nothing to do.
    """

    def __init__(self, torch: Any, device: Any) -> None:
        self._cuda = torch.cuda
        self._stream = torch.cuda.default_stream(device)
        self.capturing = torch.cuda.is_current_stream_capturing  # of a graph: no event may be read
        self._pending: deque[tuple[int, Any, list[Any]]] = deque()  # a place, an event and its mark
        self._spare: list[Any] = []
        self._last: tuple[Any, int] | None = None  # the latest event that was read, and its time
        self._taken = 0  # marks that have left the list
        name, uuid = torch_identity("cuda", device.index or 0)
        self.facts = {"device": name, "gpu_uuid": uuid}

    def record(self, mark: list[Any], place: int) -> None:
        if not self.capturing():
            event = self._spare.pop() if self._spare else self._cuda.Event(enable_timing=True)
            event.record(self._stream)
            self._pending.append((self._taken + place, event, mark))

    def settle(self, held: int, last: bool) -> int:
        """Corrects the marks that the device has passed, and says how many the caller must take."""
        pending = self._pending
        deadline = time.monotonic() + LAST_WAIT * last
        while pending and time.monotonic() < deadline and not pending[-1][1].query():
            time.sleep(0.001)
        all_done = bool(pending) and pending[-1][1].query()
        while pending and (all_done or pending[0][1].query()):
            _, event, mark = pending.popleft()
            if self._last:
                mark[1] = self._last[1] + round(self._last[0].elapsed_time(event) * 1e6)
                self._spare.append(self._last[0])
            self._last = event, mark[1]
        done = pending[0][0] - self._taken if pending else held
        self._taken += done
        return done

    def abandon(self) -> None:
        """In a forked child, even destroying an event would be a call to CUDA."""
        _ABANDONED.append(self)
