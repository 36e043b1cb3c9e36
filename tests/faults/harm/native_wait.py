"""Waits that are not Python's own: a C usleep, as in a camera's SDK, and signal.pause()."""

import ctypes
import signal
import time

import torch

libc = ctypes.CDLL(None)
model = torch.nn.Linear(4, 4)
opt = torch.optim.SGD(model.parameters(), 0.01)
signal.signal(signal.SIGALRM, lambda *a: None)
cut = early = 0
for _ in range(40):
    model(torch.ones(4)).sum().backward()
    opt.step()
    cut += libc.usleep(20_000) != 0
    t = time.monotonic()
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)  # again, if it rings before the pause
    signal.pause()
    early += time.monotonic() - t < 0.015
    signal.setitimer(signal.ITIMER_REAL, 0)
print("usleep failed", cut, "pause returned early", early, "of 40")
