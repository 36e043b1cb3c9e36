"""Does three things in the middle of an inspection, and says how each went."""

import os
import signal
import sys
import traceback

import torch

model, x = torch.nn.Linear(4, 4), torch.ones(4)
optimizer = torch.optim.SGD(model.parameters(), 1e-3)


def until_inspected():
    while not sys.gettrace():
        model(x).sum().backward()
        optimizer.step()


def is_followed():
    return bool(sys.gettrace() or sys._getframe().f_trace or torch.autograd._profiler_enabled())


def alarm(*_):
    raise TimeoutError


until_inspected()
if not (child := os.fork()):
    os._exit(is_followed())
print("child", os.waitpid(child, 0)[1])

until_inspected()
with torch.profiler.profile() as own:
    model(x)
print("profiler", [event.name for event in own.events()].count("aten::linear"), is_followed())

until_inspected()
signal.signal(signal.SIGALRM, alarm)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    while True:
        pass
except TimeoutError as error:
    print("alarm", traceback.extract_tb(error.__traceback__)[-1].name)
