"""Small programs, each of which would show if costtui stood between it and the world.

A program is the text of `job.py`, which may call `step` and `loop`, or a line for the shell.
"""

LOOP = """\
import os, sys, time
def step(at=0, *, scale=2):
    time.sleep(0.002)
    return at * scale
def loop(count=30):
    return sum(step(at) for at in range(count))
"""

PLAIN = {
    "exit status": "loop(); sys.exit(7)",
    "message as exit status": "loop(); sys.exit('gave up')",
    "os._exit": "loop(); print('last', flush=True); os._exit(5)",
    "killed by its own signal": "import signal; loop(); os.kill(os.getpid(), signal.SIGTERM)",
    "no step at all": "print('nothing to do')",
    "traceback through the step": "loop(); step(None)",
    "buffering": "print('out'); loop(); os.write(1, b'raw\\n'); print('end')",
    "bytes that are no text": "loop(); os.write(1, bytes(range(256))); os.write(2, b'\\xff\\n')",
    "input": "loop(); print(input(), sys.stdin.read())",
    "streams are the same files": "loop(); print([os.fstat(n).st_mode for n in range(3)])",
    "open descriptors, below the one for stacks": """
        loop(); print(sorted(n for n in os.listdir('/proc/self/fd') if int(n) < 900))
    """,
    "a burst of signals": """
        import signal, time
        numbers, heard = range(signal.SIGRTMIN, signal.SIGRTMIN + 20), set()
        for number in numbers: signal.signal(number, lambda number, _: heard.add(number))
        loop(); signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        for number in numbers: signal.raise_signal(number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers); print(len(heard))
    """,
    "environment": "loop(); print(sorted(os.environ.items()), sys.path[1:], sys.flags)",
    "a child's bare environment": """
        import subprocess
        loop(); subprocess.run(['/usr/bin/env'], env={'A': '1'})
    """,
    "a child's own path": """
        import subprocess
        loop(); os.environ['PYTHONPATH'] = '/first'
        show = [sys.executable, '-c', 'import os; print(os.environ["PYTHONPATH"])']
        subprocess.run(show); subprocess.run(show, env={**os.environ, 'PYTHONPATH': '/second'})
    """,
    "signal dispositions": """
        import signal
        print([signal.getsignal(n) for n in signal.valid_signals()])
        print(signal.pthread_sigmask(signal.SIG_BLOCK, ())); loop()
    """,
    "limits and mask": """
        import resource
        loop(); print([resource.getrlimit(n) for n in range(16)], os.umask(0), os.nice(0))
    """,
    "a handler that raises, wherever it lands": """
        import signal
        def ring(*_): raise TimeoutError
        signal.signal(signal.SIGALRM, ring); loop(3); time.sleep = bool
        for caught in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001)
                end = time.monotonic() + 5
                while time.monotonic() < end: step()
                print('lost')
            except TimeoutError: pass
    """,
    "a handler that raises in a collection": """
        import gc, signal
        kept = [[] for _ in range(1_000_000)]
        signal.signal(signal.SIGALRM, lambda *_: sys.exit(9)); loop()
        signal.setitimer(signal.ITIMER_REAL, 0.002); gc.collect(); time.sleep(1)
    """,
    "native sleeps": """
        import ctypes
        libc = ctypes.CDLL(None)
        print({(step(), libc.usleep(5000), libc.poll(None, 0, 3)) for _ in range(40)})
    """,
    "threads and the random stream": """
        import random, threading
        random.seed(1); loop(); print(random.random(), len(threading.enumerate()))
    """,
    "a fork inherits nothing": """
        import signal
        for before in (0, 12):
            loop(before); sys.stdout.flush()
            if not os.fork():
                seen = sys.gettrace(), sys.getprofile(), sys.getswitchinterval()
                print(seen, signal.getsignal(signal.SIGURG), flush=True); os._exit(0)
            os.wait()
    """,
    "no child but its own": """
        loop()
        try: os.wait()
        except ChildProcessError: print('none')
    """,
    "spawned workers": """
        import multiprocessing
        if __name__ == '__main__':
            loop()
            with multiprocessing.get_context('spawn').Pool(1) as pool: print(pool.map(step, [1, 2]))
    """,
    "exec": "loop(); os.execve('/bin/echo', ['echo', 'replaced'], os.environ)",
    "the step, pickled by value": """
        import cloudpickle, inspect, pickle
        loop(); saved = cloudpickle.dumps(step)
        print(b'costtui' in saved, pickle.loads(saved)(4), inspect.signature(step))
        print(inspect.getsource(step), pickle.dumps([os._exit, os.execve, os.putenv]))
    """,
    "the step's signature": """
        import inspect
        loop(); step.__defaults__, step.__kwdefaults__ = (5,), {'scale': 3}
        print(step(), step(scale=4), inspect.getfullargspec(step), step.__code__.co_argcount)
    """,
    "a saved switch interval": """
        loop(); saved = sys.getswitchinterval(); loop(500)
        sys.setswitchinterval(saved); loop(); print(sys.getswitchinterval())
    """,
    "a warning's caller": """
        import warnings
        time.sleep = lambda _: warnings.warn('old', stacklevel=3)
        loop(1); loop(1); step()
    """,
    "asyncio's signals": """
        import asyncio, signal
        async def main():
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, print, 'heard')
            for _ in range(30): step(); await asyncio.sleep(0)
            os.kill(os.getpid(), signal.SIGUSR1); await asyncio.sleep(0.05)
        asyncio.run(main())
    """,
    "files": "open('made.txt', 'w').write(str(loop())); os.rename('old.txt', 'moved.txt')",
}

SHELL = {
    "a module named like a standard one": (
        "echo 'print(__name__)' | tee random.py > ast.py; python -c 'import ast, random'"
    ),
    "a default for PYTHONPATH": "export PYTHONPATH=${PYTHONPATH:-src}; echo $PYTHONPATH",
    "PYTHONPATH that was empty": (
        "mkdir a; echo 'import job' > a/b.py; PYTHONPATH=$PYTHONPATH:x python a/b.py"
    ),
    "a traced wrapper": "set -eux; mkdir -p out; cd $_; false || echo $? ${PWD##*/}",
    "a closed pipe": "yes | head -1; echo ${PIPESTATUS[@]}",
    "python -I": "python -I job.py",
}

# The collector would walk torch's objects again and again, for a third of the import and the exit.
_IMPORT_TORCH = "import gc; gc.disable(); import torch, torch._dynamo; gc.freeze(); gc.enable()"

# Importing a framework is most of the time, so its programs share an interpreter. Each follows a
# fresh copy of the training loop, and the one that ends in a traceback comes last.
TRAINING = f"""
{_IMPORT_TORCH}
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout(), torch.nn.Linear(4, 2))
optimizer, x = torch.optim.Adam(model.parameters()), torch.ones(3, 4)
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2)
for batch in torch.utils.data.DataLoader(torch.randn(24, 4), batch_size=2, shuffle=True):
    optimizer.zero_grad(); model(batch).square().mean().backward()
    optimizer.step(); schedule.step()
def is_clean(saved): return b'costtui' not in saved
"""
TORCH = {
    "checkpoints and pickles": """
        import cloudpickle, pickle, safetensors.torch, torch.distributed as dist
        model.saver = torch.save, dist.all_reduce, safetensors.torch.save_file, type(model).__call__
        torch.save({'model': model, 'optimizer': optimizer}, 'whole.pt')
        safetensors.torch.save_file(model.state_dict(), 'weights.safetensors')
        class Own(torch.optim.SGD):
            def step(self): return super().step()
        own = Own(model.parameters(), 0.1); own.step()
        for each in (own, model.__call__, own.step, torch.compile(model, backend='eager')):
            print(is_clean(saved := cloudpickle.dumps(each)), type(pickle.loads(saved)).__name__)
        print(type(torch.__spec__.loader), vars(torch.__spec__.loader).keys())
    """,
    "script, trace, fx and export": """
        import io, zipfile
        def saving(x):
            torch.save(x, 'x.pt')
            return torch.autograd.grad([x.sum()], [x])
        print(torch.jit.script(saving)(torch.ones(2, requires_grad=True)))
        print(torch.fx.symbolic_trace(model.eval()).code)
        for save, made in [
            (torch.jit.save, torch.jit.script(model)),
            (torch.jit.save, torch.jit.trace(model, x)),
            (torch.export.save, torch.export.export(model, (x,))),
            (torch.export.save, torch.export.export(model, (x,), strict=True)),
        ]:
            save(made, file := io.BytesIO()); archive = zipfile.ZipFile(file)
            print(all(is_clean(archive.read(name)) for name in archive.namelist()))
    """,
    "compiled whole": """
        import logging; logging.disable()  # torch's warnings have the time in them
        compiled = torch.compile(model, backend='aot_eager', fullgraph=True)
        for _ in range(12):
            compiled(x).sum().backward(); torch.compile(optimizer.step, backend='eager')()
        print(model[0].weight, torch._dynamo.utils.counters['stats'])
    """,
    "a traceback through modules": "model(torch.ones(5))",
}

# For `--step job.py:work`. Dynamo reads a function's code, also after it has run eagerly.
COMPILED_STEP = f"""
{_IMPORT_TORCH}
def work(x, /, scale=2, *rest, shift=0, **others): return x.sin() * scale + shift
class Net(torch.nn.Module):
    def forward(self, x): return work(x, shift=1)
x, compiled = torch.ones(2), torch.compile(work, backend='eager', fullgraph=True)
print(work(x), [compiled(x, 3) for _ in range(10)], work(x, 1, 2, more=3))
print(torch.compile(Net(), backend='eager', fullgraph=True)(x))
print(torch.export.export(Net(), (x,), strict=True).graph, torch._dynamo.utils.counters['stats'])
"""

JITTING = """
import functools, jax, jax.numpy as jnp
@functools.partial(jax.jit, static_argnums=1)
def update(w, power): return jnp.tanh(w) ** power if power > 1 else w
w = jnp.ones(4)
for _ in range(20): w = update(w, 2)
"""
JAX = {
    "types, exports and pickles": """
        import cloudpickle, gc, pickle, weakref
        print(type(update), isinstance(update, jax.stages.Wrapped), jax.eval_shape(update, w, 2))
        outer = jax.jit(lambda w: update(w, 3) + jnp.sin(w)); outer(w)
        print(b'costtui' in jax.export.export(outer)(w).mlir_module_serialized)
        print(outer.lower(w).as_text(debug_info=True).replace(os.getcwd(), ''))
        saved = cloudpickle.dumps([update, jax.jit, jax.block_until_ready])
        print(b'costtui' in saved, pickle.loads(saved)[0](w, 2), jax.pmap(jnp.sin)(w[:1]))
        result = weakref.ref(update(w, 2)); print(result(), len(jax.live_arrays()))
    """,
    "a traceback through jit": "update(w, 'two')",
}
