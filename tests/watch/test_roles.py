"""Which lines make a step's data, from their source."""

import textwrap

import pytest

from costtui.engine.analysis.steps.roles import roles_of
from costtui.engine.session.lines import LineSite
from costtui.engine.session.parts import Dissection, Piece
from costtui.engine.session.steps import SpanOrigin

PYTHON = {"module": None, "operator": None, "backward": False, "calls": 0, "shares": (1000,)}
LOOPS = {
    "a generator": """
        for step, (x, y) in enumerate(batches()):  # data
            loss = model(x)  # model
            log(loss, y)
    """,
    "a function, called between the passes": """
        while True:
            loss = model(X, Y)  # model
            X, Y = get_batch(  # data
                "train")  # data
            if time() > last:
                last = report()
    """,
    "a queue, in a method": """
        class Trainer:
            def run(self):
                for _ in range(10):
                    self.batch = self.queue.get()  # data
                    self.count += 1
                    with autocast():
                        self.loss = self.model(self.batch["x"])  # model
    """,
    "a state and an environment, which the model has made": """
        for _ in range(10):
            rows = choose(8)  # data
            batch = buffer[rows]  # data
            grads, action = step(weights, batch, seen)  # model
            update = rate * grads
            weights = weights - update
            seen = env.step(action)
    """,
    "source that this Python cannot read": "x = get(; model(x)  # model",
}


@pytest.mark.parametrize("name", LOOPS)
def test_data_is_what_makes_the_models_input(name):
    source = textwrap.dedent(LOOPS[name])
    lines = dict(enumerate(source.splitlines(), 1))
    sites = tuple(LineSite(file="t.py", line=line, function="f") for line in lines)
    pieces = tuple(Piece(site=at, ran_at=at, **PYTHON) for at in range(len(sites)))
    called = [("t.py", at) for at, text in lines.items() if text.endswith("# model")]
    origins = [SpanOrigin(work="model", lines=tuple(called))]
    roles = roles_of([Dissection(sites=sites, pieces=pieces)], origins, {"t.py": source}, False)
    assert {line for _, line in roles.data} == {n for n in lines if lines[n].endswith("# data")}


@pytest.mark.parametrize(
    ("call", "is_data"),
    [("step(w, load())", True), ("step(w, next(rows))", True), ("load(step(w))", False)],
)
def test_a_function_that_gives_an_argument_of_the_model_is_data(call, is_data):
    source = f"def load():\n    read()\nw = {call}\n"
    sites = (
        LineSite(file="t.py", line=3, function="<module>"),
        LineSite(file="t.py", line=2, function="load", caller=0),
    )
    dissection = Dissection(sites=sites, pieces=(Piece(site=1, ran_at=1, **PYTHON),))
    origins = [SpanOrigin(work="model", lines=(("t.py", 3),))]
    roles = roles_of([dissection], origins, {"t.py": source}, jitted=True)
    assert (bool(roles.data), roles.model) == (is_data, 0)
