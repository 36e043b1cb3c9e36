"""What remedies know of a script: its first trial's times, and the places in its source."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..analysis.series import Series
from ..analysis.steps.results import WatchedRun
from ..analysis.steps.tally import ProcessTally
from ..probe.watch import marks
from ..probe.watch.survey import Site
from .option import Option
from .patch import Patch
from .source import SCOPES, Edit, Skip, Source, keyword_of, names_in

_PRODUCTS = ("mm", "matmul", "linear", "conv", "attention", "dot", "rnn")
_TRAINERS = ("lightning", "pytorch_lightning")


@dataclass
class Script:
    run: WatchedRun
    series: Series
    process: ProcessTally
    sites: Sequence[Site]
    cores: float  # for each rank
    system: float  # the share of a step's time that the kernel works for it
    is_function: bool
    _sources: dict[str, Source] = field(default_factory=dict)

    # Its times, in seconds for each step

    @property
    def step(self) -> float:
        return self.run.overall or 0.0

    def phase(self, *names: str) -> float:
        phases = self.run.steady.phases if self.run.steady else {}
        return sum(phases[name].value for name in names if name in phases)

    @property
    def in_model(self) -> float:
        if self.run.kind == "named":  # its phases may all be "the rest"
            return self.step - self.phase("data", "optimizer")
        return self.phase("forward", "backward") + self.run.beside.get("evaluation", 0.0)

    def in_operators(self, *words: str) -> float | None:
        """Those with one of these words in their names. By default, products of matrices."""
        if not (self.series.breakdown and (operators := self.series.breakdown.operators)):
            return None
        own = (one for one in operators if any(word in one.name for word in words or _PRODUCTS))
        return self.step * sum(each.cost.share for each in own)

    def on_line(self, source: Source, statement: ast.stmt) -> float:
        lines = self.series.lines.lines if self.series.lines else ()
        own = (one for one in lines if one.place.line == statement.lineno)
        costs = (one.nearest(None) for one in own if one.place.file.endswith(source.name))
        return sum((each.inclusive or each.cost).value for each in costs)

    # What it runs

    @property
    def facts(self) -> dict[str, Any]:
        return self.sites[-1].process if self.sites else {}

    @property
    def framework(self) -> str:
        torch = any(each.kind in (marks.FORWARD, marks.BACKWARD) for each in self.sites)
        return "jax" if "jax_cache" in self.facts and not torch else "torch"

    @property
    def on_gpu(self) -> bool:
        return self.process.seen.device != "cpu"

    @property
    def generates(self) -> bool:
        """Its steps then grow longer, with or without a cache."""
        return any(
            one.library == "transformers" and not one.facts["gradients"] for one in self.models
        )

    @property
    def draws(self) -> bool:
        return bool(self.in_operators("dropout", "bernoulli"))

    def need_gpu(self) -> None:
        if not self.on_gpu:
            raise Skip("it is for a GPU")

    def of_kind(self, kind: int) -> list[Site]:
        return [each for each in self.sites if each.kind == kind and each.stack]

    @cached_property
    def models(self) -> list[Site]:
        """The calls of those with weights: in training, if it trains. The largest comes first."""
        every = [each for each in self.of_kind(marks.FORWARD) if each.facts.get("weights")]
        training = [each for each in every if each.facts["gradients"] and each.facts["training"]]
        return sorted(training or every, key=lambda each: -each.facts["weights"])

    @property
    def model(self) -> Site:
        if not self.models:
            raise Skip("no call of a model was seen")
        return self.models[0]

    @property
    def loader(self) -> Site:
        """That of training, as far as its batch size tells."""
        every = [each for each in self.sites if each.kind == marks.DATA]
        if not every:
            raise Skip("the script uses no DataLoader")
        inner = {each.stack[-1][::2] for each in self.of_kind(marks.BACKWARD)}
        return next((e for e in every if e.stack and e.stack[-1][::2] in inner), None) or max(
            every, key=lambda each: each.facts["batches"] or 0
        )

    # Its source

    def source(self, file: str) -> Source:
        if file not in self._sources:
            self._sources[file] = Source(file)
        return self._sources[file]

    def sources(self) -> Iterator[Source]:
        """The user's files that it has run."""
        lines = (line for each in self.sites for line in each.stack)
        for file in dict.fromkeys([*(line[0] for line in lines), *self.facts.get("files", ())]):
            try:
                yield self.source(file)
            except Skip:
                continue

    def calls(self, *names: str) -> list[tuple[Source, ast.Call]]:
        return [(source, call) for source in self.sources() for call in source.calls(*names)]

    def calls_of(self, *names: str) -> list[tuple[Source, ast.Call]]:
        """Of a library's functions, by their full names."""
        every = ((source, call) for source in self.sources() for call in source.every(ast.Call))
        return [(source, call) for source, call in every if source.full_name(call) in names]

    def without_calls(self, *names: str) -> tuple[list[Edit], float]:
        """Removes the statements of a step that are a call of these, and gives their seconds."""
        edits, seconds = list[Edit](), 0.0
        for source, call in self.calls_of(*names):
            statement = source.parent(call)
            if isinstance(statement, ast.Expr) and (own := self.on_line(source, statement)):
                edits, seconds = edits + source.remove(statement), seconds + own
        return edits, seconds

    def statement(self, site: Site, depth: int = -1) -> tuple[Source, ast.stmt]:
        source = self.source(site.stack[depth][0])
        return source, source.statement_at(site.stack[depth][1])

    def before_loop(self, code: str, model: Site | None = None) -> list[Edit]:
        """Runs the code once, when all is set up. In it, `{model}` names that site's model, and
        `{torch}`, `{jax}` and `{gc}` those modules."""
        work = (each for each in self.sites if each.stack and each.kind != marks.DATA)
        if not (site := model or next(iter([*self.models, *work]), None)):
            raise Skip("no line of the script leads to a step")
        source, place, name = self._set_up(site, needs_name="{model}" in code)
        names, edits = {"model": name}, list[Edit]()
        for module in (each for each in ("torch", "jax", "gc") if f"{{{each}}}" in code):
            names[module], imports = source.module(module, place or source.tree.body[-1])
            edits += imports
        code = code.format(**names)
        return edits + (source.before(place, code) if place else source.at_end(code))

    def _set_up(self, site: Site, needs_name: bool) -> tuple[Source, ast.stmt | None, str | None]:
        if self.is_function:
            return self._set_up_of_function(site, needs_name)
        named = [at for at, name in enumerate(site.names) if name or not needs_name]
        for depth in named:
            (source, statement), name = self.statement(site, depth), site.names[depth]
            for loop in source.loops(statement):
                if not (needs_name and str(name).split(".")[0] in names_in(loop, ast.Store)):
                    return source, loop, name
            if site.library and depth == site.entry:  # the loop is that library's
                return source, statement, name
        raise Skip("the model has no name where the loop starts")

    def _set_up_of_function(
        self, site: Site, needs_name: bool
    ) -> tuple[Source, ast.stmt | None, str | None]:
        """Where the function that made the timed one returns, or else at the end of the file."""
        (source, statement), name = self.statement(site, 0), site.names[0]
        timed = self.lambda_at(site, 0) or source.scope(statement)
        if needs_name and (not name or name.split(".")[0] in names_in(timed, ast.Store)):
            raise Skip("the model has no name outside the timed function")
        if isinstance(maker := source.scope(timed), ast.FunctionDef):
            return source, maker.body[-1], name
        guards = (one for one in source.tree.body if isinstance(one, ast.If))
        return source, next((e for e in guards if "__main__" in ast.unparse(e.test)), None), name

    def lambda_at(self, site: Site, depth: int = -1) -> ast.Lambda | None:
        own = ast.walk(self.statement(site, depth)[1]) if site.stack[depth][2] == "<lambda>" else ()
        return next((each for each in own if isinstance(each, ast.Lambda)), None)

    def within(self, site: Site, context: str, more: Sequence[ast.stmt] = ()) -> list[Edit]:
        """Makes that call in a context of torch's, with any statements of `more`."""
        source, statement = self.statement(site)
        torch, imports = source.module("torch", statement)
        if function := self.lambda_at(site):
            return imports + source.replace(function, f"{torch}.{context}({{}})")
        return imports + source.wrap(more or [statement], f"with {torch}.{context}:")

    def trainer_argument(self, hugging_face: str, lightning: str = "") -> list[Edit] | None:
        """Sets NAME=VALUE in the library that runs the loop. None if the script runs it."""
        library = next((one.library for one in self.of_kind(marks.BACKWARD) if one.library), "")
        if library in _TRAINERS and lightning:
            found = [
                one
                for source, call in self.calls("Trainer")
                for one in _set(source, call, lightning)
            ]
            return found or None
        if library not in ("transformers", "trl"):
            return None
        edits: list[Edit] = []
        for source in self.sources():
            every = [(each, ast.unparse(each.func)) for each in source.every(ast.Call)]
            made = [c for c, name in every if name.endswith(("TrainingArguments", "SFTConfig"))]
            edits += [each for call in made for each in _set(source, call, hugging_face)]
            for call in (c for c, name in every if name.endswith("Trainer") and not made):
                if given := keyword_of(call, "args") or next(iter(call.args[1:]), None):
                    module, imports = source.module("dataclasses", call)
                    edits += imports + source.replace(
                        given, f"{module}.replace({{}}, {hugging_face})"
                    )
        if not edits:
            raise Skip("the Trainer's arguments were not found in the script")
        return edits

    def loader_arguments(self, settings: str) -> list[Edit]:
        """NAME=VALUE pairs, with commas between them."""
        prefixed = ", ".join(f"dataloader_{each}" for each in settings.split(", "))
        if edits := self.trainer_argument(prefixed):
            return edits
        source, call = self.loader_call()
        return _set(source, call, settings)

    def loader_call(self) -> tuple[Source, ast.Call]:
        if not (made := self.loader.made):
            raise Skip("a library makes the DataLoader")
        return self.source(made[0]), self.source(made[0]).call_at(made[1], "DataLoader")

    def patch(self, options: Iterable[Option]) -> Patch:
        edits = {edit for each in options for edit in each.edits}
        texts = {}
        for source in map(self.source, {each.file for each in edits}):
            own = [each for each in edits if each.file == source.file]
            texts[source.file] = source.text, source.edited(own)
        return Patch(texts, {name: value for each in options for name, value in each.env.items()})


def _set(source: Source, call: ast.Call, settings: str) -> list[Edit]:
    places = {"num_workers": 5, "pin_memory": 7}  # among a DataLoader's arguments
    pairs = (each.split("=", 1) for each in settings.split(", "))
    return [e for k, v in pairs for e in source.set_keyword(call, k, v, places.get(k, 99))]


def own_functions(source: Source, node: ast.AST) -> list[ast.AST]:
    """It, and the functions of that file that it names, at any depth."""
    defined, found = {each.name: each for each in source.every(ast.FunctionDef)}, [node]
    for each in found:
        named = (defined[name] for name in sorted(names_in(each, ast.Load) & defined.keys()))
        found += [one for one in named if one not in found]
    return found


def changing_names(source: Source, function: ast.AST) -> set[str]:
    """Those that it takes from around it, and that a loop or a `global` changes."""
    taken = set[str]()
    for each in own_functions(source, function):
        taken |= names_in(each, ast.Load) - names_in(each, ast.Store)
    scopes = [source.tree, *(each for each in source.around(function) if isinstance(each, SCOPES))]
    declared: list[ast.Global | ast.Nonlocal] = [
        *source.every(ast.Global),
        *source.every(ast.Nonlocal),
    ]
    changed = {name for each in declared for name in each.names}
    for node in source.every(ast.expr):
        if isinstance(getattr(node, "ctx", None), ast.Store) and source.loops(node):
            bound = names_in(node, ast.Store) or names_in(getattr(node, "value", node), ast.Load)
            changed |= bound if source.scope(node) in scopes else set()
    return taken & changed
