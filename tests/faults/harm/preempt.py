"""Saves a checkpoint on SIGUSR1 or SIGTERM, as Slurm jobs do. The save takes 3 s."""

import os
import signal
import sys
import time


def step():
    time.sleep(0.01)


def save(number, frame):
    time.sleep(3)
    open("preempt.ckpt", "w").write("saved")
    print("checkpoint saved", flush=True)
    sys.exit(0)


signal.signal(signal.SIGUSR1, save)
signal.signal(signal.SIGTERM, save)
open("preempt.pid", "w").write(str(os.getpid()))
for _ in range(600):
    step()
