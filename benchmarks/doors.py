"""Times each command and Python function on a small and a large input, and the dashboard's keys.

The small input trains a GRU tagger, and the large one a DistilBERT of 3 layers. Each says when its
own code ran: imports, set-up and calls. All else is ours, which should be under a quarter of the
whole or under half a second. Give words to choose rows, as in `doors.py watch small`.
"""

import os
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import screen_keys
from _common import TOY, sized
from _own_time import PORT, SPAN

SCRIPT = """from _own_time import own
import sys
with own:
    import torch
    from torch import nn
{model}
def step(batch):
    with own:
        model, tokens = Model(), torch.randint(1000, (batch, 32))
        optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
    def train():
        with own:
            optimizer.zero_grad()
            model(tokens).square().mean().backward()
            optimizer.step()
    return train
if __name__ == "__main__":
    train = step(int(sys.argv[1]))
    for _ in range(int(sys.argv[2])):
        train()
"""
SMALL = """class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gru, self.tags = nn.Embedding(1000, 32), nn.GRU(32, 48), nn.Linear(48, 9)
    def forward(self, tokens):
        return self.tags(self.gru(self.embed(tokens.T))[0])
"""
LARGE = """    from transformers import DistilBertConfig, DistilBertModel
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = DistilBertModel(DistilBertConfig(n_layers=3, vocab_size=4000))
    def forward(self, tokens):
        return self.body(tokens).last_hidden_state[:, 0, :5]
"""
INPUTS = {"small": (SMALL, 500), "large": (LARGE, 30)}  # with the steps of a job
SIZES = "--set batch=1..16"
# Later rows read the sessions of earlier ones.
COMMANDS = {
    "run": f"run train.py:step {SIZES} --overwrite -o run.json",
    "watch": "watch --overwrite -o job.json -- python train.py 4 STEPS",
    "watch --set": "watch --set batch=2,4,8 -- python train.py {batch} 100000",
    "ab": f"ab train.py:step {SIZES} --rev HEAD",
    "ab --watch": "ab --watch --rev HEAD -- python train.py 4 100000",
    "tune": "tune -- python train.py 4 100000",
    "resume": "resume cut.json",
    "report": "report run.json",
    "report --format html": "report run.json --format html",
    "predict": "predict run.json 100",
    "plan": "plan run.json --memory 16G --latency 10s",
    "compare": "compare run.json run.json",
}
CALLS = {
    "ct.run": "ct.run(lambda batch: train.step(batch), set={'batch': '1..16'}, quick=True)",
    "ct.ab": "ct.ab('train.py:step', set={'batch': [1, 4, 16]}, rev='HEAD', quick=True)",
    "ct.tune": "ct.tune('train.py:step', set={'batch': 4}, only='fused-optimizer')",
    "ct.load, predict, plan": "r = ct.load('run.json'); r.predict(100); r.plan(latency=10)",
}
LOADED = """from _own_time import own
with own:
    import torch, transformers as t
    model = t.GPT2LMHeadModel(t.GPT2Config(n_layer=6)).eval()
import costtui as ct
def forward(tokens):
    from _own_time import own
    with own, torch.no_grad():
        return model(torch.zeros(1, tokens, dtype=int)).logits
ct.run(forward, set={"tokens": [16, 32, 64]}, quick=True)
"""
WITHOUT_INPUT = ["--help", "list", "new", "schema", "doctor"]
COSTTUI = [sys.executable, "-m", "costtui"]
spans = []


def listen(listener):
    while True:
        spans.append(SPAN.unpack(listener.recv(SPAN.size)))


def covered(began):
    total, reached = 0.0, began
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total


def is_asked(name, size):
    return all(word in [*name.split(), size] for word in sys.argv[1:])


def show(name, size, whole, theirs):
    ours = None if theirs is None else whole - theirs
    cells = "| |" if ours is None else f"{theirs:.1f} | {ours:.2f} | {ours / whole:.0%}"
    missed = ours is not None and ours > max(0.5, whole / 4)
    print(f"| `{name}` | {size} | {whole:.2f} | {cells} | {'missed' * missed} |", flush=True)


def row(name, size, argv, split=True):
    if is_asked(name, size):
        spans.clear()
        began = time.monotonic()
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        whole = time.monotonic() - began
        if done.returncode:
            sys.exit(f"{name}: {done.stderr}")
        show(name, size, whole, covered(began) if split else None)


def costtui(text, steps=0):
    words = shlex.split(text.replace("STEPS", str(steps)))
    return [*COSTTUI, *(sys.executable if word == "python" else word for word in words)]


@contextmanager
def running(argv):
    """Gives the process once its script has made steps for a while."""
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        spans.clear()
        while len(spans) < 30:
            time.sleep(0.2)
        try:
            yield process
        finally:
            process.terminate()


def with_input(size, model, steps):
    Path("train.py").write_text(SCRIPT.format(model=model))
    git = "git -c user.name=benchmark -c user.email=benchmark"
    subprocess.run(f"git init -q; git add .; {git} commit -qm A; echo >> train.py", shell=True)
    if not is_asked("run", size):
        subprocess.run(costtui(COMMANDS["run"]), capture_output=True, check=True)
    if is_asked("resume", size):
        with running(costtui(f"run train.py:step {SIZES} -o cut.json")):
            pass
    for name, text in COMMANDS.items():
        row(name, size, costtui(text, steps))
    for name, code in CALLS.items():
        imports = "import costtui as ct" + ", train" * ("train." in code.split("'")[0])
        row(name, size, [sys.executable, "-c", f"{imports}; {code}"])
    if is_asked("inspect", size):
        with running(costtui("watch -o live.json -- python train.py 4 100000")):
            row("inspect", size, costtui("inspect live.json"), split=False)
    if is_asked("attach", size):
        with running([sys.executable, "train.py", "4", "100000"]) as script:
            row("attach", size, costtui(f"attach {script.pid}"), split=False)


def main(folder):
    print("| Door | Input | Seconds | The user's | Ours | Share | |\n" + "|---" * 7 + "|")
    for name in sized(WITHOUT_INPUT, toy=["--help"]):
        row(name, "", costtui(name))
    if TOY:
        row("own", "", [sys.executable, "-c", "import _own_time as t\nwith t.own: pass"])
        return
    for size, (model, steps) in INPUTS.items():
        if not {*sys.argv[1:]} & {*INPUTS, "loaded", "jax-sampler", "keys"} - {size}:
            (folder / size).mkdir()
            os.chdir(folder / size)
            with_input(size, model, steps)
    row("ct.run of a loaded GPT-2", "", [sys.executable, "-c", LOADED])
    row("run jax-sampler --quick", "", costtui("run jax-sampler --quick"), split=False)
    if is_asked("keys", ""):
        screen_keys.main()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made, socket.socket(type=socket.SOCK_DGRAM) as port:
        port.bind(("127.0.0.1", 0))
        threading.Thread(target=listen, args=[port], daemon=True).start()
        os.environ |= {PORT: str(port.getsockname()[1]), "XDG_DATA_HOME": made}
        os.environ["PYTHONPATH"] = str(Path(__file__).parent)
        os.chdir(made)
        main(Path(made))
