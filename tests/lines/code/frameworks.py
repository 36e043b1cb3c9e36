"""Small real models. A comment at the end of a line names it for tests."""

import itertools

import costtui as ct

study = ct.Study("frameworks")


@study.case(n=[1, 8, 64, 512, 2048])
def eager_torch(n):
    import torch

    torch.set_num_threads(1)
    x, small = torch.randn(n, 128), torch.randn(8, 8)
    first, second = torch.nn.Linear(128, 256), torch.nn.Linear(256, 32)
    norm = torch.nn.LayerNorm(256)

    @torch.no_grad()
    def forward():
        h = first(x)
        h = norm(h)
        h = torch.nn.functional.gelu(h)
        scale = torch.linalg.inv(small).abs().mean()
        y = second(h) * scale
        return y.softmax(-1)

    return forward


@study.case(n=[256, 1024, 4096])
def async_jax(n):
    import jax

    x, weight = jax.numpy.ones((n, 256)), jax.numpy.ones((256, 256)) / 256
    heavy = jax.jit(lambda x: x @ weight @ weight @ weight)
    corner = jax.jit(lambda x: x[0, 0] + 1)

    def call():
        y = heavy(x)  # issues
        z = corner(y)
        return float(z)  # waits

    return call


@study.case(n=[4, 64])
def compiles(n):
    import jax

    key = jax.random.key(0)

    def init(key, n):
        return jax.random.normal(key, (n,))

    def call():
        start = jax.jit(lambda k: init(k, n))(key)  # new function
        return start + 1

    return call


@study.case(n=[4, 64])
def outside_jit(n):
    import jax

    x, rest = jax.numpy.ones(n), jax.jit(lambda x: x * 2)

    def inner(x):
        for _ in range(30):
            x = jax.numpy.sin(x) + 1
        return x

    def outer(x):
        for _ in range(30):
            x = jax.numpy.cos(x) + 1
        return inner(x)

    def call():
        y = outer(x)  # eager
        return rest(y)

    return call


@study.case(n=[4, 64])
def library_compiles(n):
    import jax

    space = {"__name__": "sampling", "jax": jax}
    source = "def run(x): return jax.jit(lambda x: x + 1)(x)"
    exec(compile(source, "/site-packages/sampling.py", "exec"), space)
    return lambda: space["run"](jax.numpy.ones(n))  # library


@study.case(changing=["shape", "static"])
def recompiles(changing):
    import jax
    import numpy as np

    counts = itertools.count(1)

    @jax.jit(static_argnums=1)
    def scaled(x, factor):
        return x * factor

    def call():
        size, factor = (next(counts), 2) if changing == "shape" else (3, next(counts))
        return scaled(np.ones(size, "float32"), factor)  # changes

    return call


@study.case(n=[8, 4096])
def compiled_torch(n):
    import torch

    graphs, x = [], torch.ones(n)

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    def step(x):
        y = x.sin()
        torch._dynamo.graph_break()
        return y.cos()

    torch.compiler.reset()
    compiled = torch.compile(step, backend=backend)
    expected = step(x)

    def call():
        y = compiled(x)  # compiled
        assert len(graphs) <= 4 and torch.equal(y, expected)

    return call
