"""How often a live screen may refresh, within a share of a core and of a slow link."""

MOST_BUSY = 0.1  # share of the time spent on refreshing
BYTES_PER_SECOND = 11_000  # with the burst, under 15 kB/s over any 10 s
BURST = 30_000  # about one repaint of a large terminal; also the most that can be owed


class Pace:
    def __init__(self, now: float, sent: int) -> None:
        self._checked, self._sent = now, sent
        self._allowance = float(BURST)
        self._not_before, self._last_cost = now, 0.0

    def allows(self, now: float, sent: int) -> bool:
        """`sent` counts all bytes written to the terminal so far."""
        earned = (now - self._checked) * BYTES_PER_SECOND
        self._allowance = max(-BURST, min(BURST, self._allowance + earned - (sent - self._sent)))
        self._checked, self._sent = now, sent
        return self._allowance >= 0 and now >= self._not_before

    def refreshed(self, now: float, cost: float) -> None:
        """Slow refreshes put off the next. One alone does not: it may have been an import."""
        self._not_before = now + min(cost, self._last_cost) / MOST_BUSY
        self._last_cost = cost
