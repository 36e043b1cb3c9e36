"""The events of a watched script: the command, `--set` and `--step` are checked, and it is run."""

import ast
import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count, product
from pathlib import Path

import msgspec

from ...declare.axes import Size, is_number, typed
from ...declare.words import read_settings, spelled, split
from ...errors import InputError
from ...remedies.patch import Patch
from ...remedies.source import first_line
from ...secrets import MASK
from ...session.events import Chosen, Declared, Remark
from ...session.spec import Number, PointSpec, SeriesSpec, Spec, StudySpec
from ...session.store import read_session
from ..isolation.trial import Command, Trials
from ..janitor import Janitor
from ..recorder import Recorder
from ..source import RunTools
from ..steering.plan import ONLY_SIDE, Policy
from ..steering.scripts import ScriptPolicy, ScriptRun
from ..workers.output import Log
from .runner import Enclosed, JobRunner, ScriptRunner, TrialRunner, Watching
from .script import Job, Starter

DEFAULT_STEPS = 30  # with --set
CASE = "step"

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class WatchSource:
    """A `plain` script uses costtui's own streams, and any other gets a terminal. `agreed` lets
    trials run where the kernel cannot protect the user's files."""

    file = None

    def __init__(
        self, spec: Spec, plain: bool = False, agreed: bool = False, nodes: Path | None = None
    ) -> None:
        assert spec.watch and spec.program
        self._nodes = nodes
        self.folder = Path(spec.folder or ".")
        self._named = spec.watch.step
        self._study, self._runs = plan_runs(spec)
        self._patch = _remedies_of(spec.watch.tuned, self.folder) if spec.watch.tuned else Patch()
        self._function = None
        if self._named:
            with tempfile.TemporaryDirectory() as copies:
                source = partial(
                    replace(self._patch, _copies={}).copy_of, make_folder=lambda: Path(copies)
                )
                self._function = find_function(self._named, self.folder, source)
        self._steps = spec.watch.steps or (DEFAULT_STEPS if spec.options.settings else None)
        self.starter = Starter(spec.folder, plain, env=self._patch.env)
        self.job, self._trials = None, None
        if self._steps:
            self._trials = Trials(self.folder, spec.program.argv, spec.options.in_place, agreed)
        else:
            self.job = Job()

    def produce(self, tools: RunTools) -> str:
        recorder, log = tools.recorder, Log(tools.recorder)
        recorder.record(Declared(study=self._study))
        tools.keep_session()
        tools.cleanup.callback(self._settle_output, recorder, log)
        janitor = tools.cleanup.enter_context(contextlib.closing(Janitor()))
        watching = Watching(self._runs, self._named, self.starter, janitor, log, patch=self._patch)
        numbers, trials = count(1), self._trials

        def enclose(command: Command) -> Enclosed:
            assert trials
            trial = trials.make(str(next(numbers)), janitor)
            return Enclosed(trial, command, self._function, source=watching.source)

        runner: ScriptRunner
        policy: Policy = ScriptPolicy(recorder.session, self._runs[0], self._steps)
        if trials:
            tools.cleanup.callback(trials.finish, recorder)
        if self.job:
            runner = JobRunner(tools, watching, self.job, self._function, self._nodes)
        elif len(self._runs) == 1:
            runner = TrialRunner(tools, watching, enclose)
        else:
            from ..steering.turns import SettingsPolicy  # these bring in numpy
            from .turns import Table, TurnRunner

            table = Table(recorder, tools.sampler)
            runner = TurnRunner(tools, watching, enclose, table)
            policy = SettingsPolicy(
                recorder.session, self._runs, self._steps or 0, table.why_no_room
            )
        tools.cleanup.callback(runner.close)
        tools.scheduler.begin({ONLY_SIDE: runner})
        return tools.scheduler.follow(policy)

    def _settle_output(self, recorder: Recorder, log: Log) -> None:
        """The file of all the output stays if the session's log cannot stand for it."""
        whole, terminal = self.starter.whole, self.starter.terminal
        goes_on = terminal and terminal.in_use
        with contextlib.suppress(OSError):
            if terminal and log.whole and not goes_on:
                whole.unlink()
            if whole.exists():
                text = f"The script's output {'goes on' if goes_on else 'is'} in {whole}."
                recorder.record(Remark(text=text))


def _remedies_of(file: str, folder: Path) -> Patch:
    """The best of a session of `tune`. It is for this folder, if that has the same files."""
    session = read_session(folder / Path(file).expanduser())
    best = next((each for each in reversed(session.events) if isinstance(each, Chosen)), None)
    if not session.spec.tune:
        raise InputError(f"--with: {file} is no session of costtui tune")
    if not (best and best.kept):
        raise InputError(f"--with: no remedy helped in {file}, so run the script without it")
    if MASK in best.patch and best.file and Path(best.file).is_file():
        best = msgspec.structs.replace(best, patch=Path(best.file).read_bytes().decode())
    moved = os.path.relpath(best.root, os.path.realpath(session.spec.folder or "."))
    root = folder / moved
    names = re.findall(r"(?m)^\+\+\+ b/(.*?)\t?$", best.patch)
    return Patch.applying(
        best.patch, root if all((root / n).exists() for n in names) else Path(best.root), best.env
    )


def plan_runs(spec: Spec) -> tuple[StudySpec, list[ScriptRun]]:
    """The first setting that lists several numbers is the size. The others are variants."""
    assert spec.program
    argv, settings = spec.program.argv, spec.options.settings
    for name in settings:
        if not any(f"{{{name}}}" in word for word in argv):
            raise InputError(f"--set {name}: the command has no {{{name}}} to put its values in")
    words = read_settings({name: split(text) for name, text in settings.items()})
    for name, listed in words.items():
        if not all(listed):
            raise InputError(f"--set {name} has an empty value")
    ranges = [name for name, text in settings.items() if _is_range(text)]
    numeric = [name for name in words if all(map(is_number, words[name].values()))]
    for name in ranges[1:]:
        words[name] = {str(size): size for size in Size(settings[name]).values}
    axis = next(iter(ranges + sorted(numeric, key=lambda name: len(words[name]) == 1)), None)
    sizes: list[Number | None] = [*Size(settings[axis]).values] if axis else [None]
    variants = {name: list(each) for name, each in words.items() if name != axis}
    series: list[SeriesSpec] = []
    runs = []
    for chosen in product(*variants.values()):
        given = dict(zip(variants, chosen, strict=True))
        for size in sizes:
            values = given | ({axis: spelled(size or 0, words[axis])} if axis else {})
            label = " ".join(f"{name}={value}" for name, value in values.items())
            runs.append(ScriptRun(len(series), size, _filled(argv, values), label))
        series.append(
            SeriesSpec(
                case=CASE,
                params={name: words[name][word] for name, word in given.items()},
                axis=axis,
                points=tuple(PointSpec(size=size, work=size) for size in sizes),
                baseline=0 if series else None,
            )
        )
    for program in {run.argv[0] for run in runs}:
        _check_program(program, Path(spec.folder or "."))
    return StudySpec(name=spec.target, series=tuple(series)), runs


def _is_range(text: str) -> bool:
    return ".." in text and all(is_number(typed(end)) for end in text.split("..", 1))


def _filled(argv: tuple[str, ...], values: dict[str, str]) -> tuple[str, ...]:
    for name, value in values.items():
        argv = tuple(word.replace(f"{{{name}}}", value) for word in argv)
    return argv


def _check_program(program: str, folder: Path) -> None:
    if not shutil.which(str(folder / program) if os.sep in program else program):
        is_script = program.endswith(".py") and (folder / program).is_file()
        hint = f"write `python {program}`" if is_script else "there is no such program"
        raise InputError(f"cannot run {program}: {hint}")


def find_function(
    text: str, folder: Path, source: Callable[[str], Path] = Path
) -> tuple[int, str, str]:
    """`--step FILE:FUNCTION`, as the hooks take it. A method is `Class.name`, or its name alone."""
    file, _, name = text.rpartition(":")
    if not (file and name):
        raise InputError(f"--step takes FILE:FUNCTION, such as train.py:train_step, not {text!r}")
    path = folder / Path(file).expanduser()
    try:
        tree = ast.parse(source(str(path)).read_bytes())
    except OSError as error:
        raise InputError(f"--step: cannot read {file}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise InputError(f"--step: cannot parse {file}: {error}") from None
    functions = _functions(tree, "")
    found = [each for each in functions if each[0] == name]
    found = found or [each for each in functions if each[0].endswith(f".{name}")]
    if len(found) != 1:
        names = ", ".join(each[0] for each in (found or functions)[:12]) or "none"
        problem = "several functions" if found else "no function"
        raise InputError(f"--step: {file} has {problem} named {name}; it has {names}")
    node = found[0][1]
    if isinstance(node, ast.AsyncFunctionDef) or _yields(node):
        raise InputError(f"--step: {name} is a generator or a coroutine: name a plain function")
    return first_line(node), node.name, str(path.resolve())


def _functions(node: ast.AST, prefix: str) -> list[tuple[str, _Function]]:
    found: list[tuple[str, _Function]] = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Function):
            found.append((prefix + child.name, child))
        inner = f"{child.name}." if isinstance(child, _Function | ast.ClassDef) else ""
        found += _functions(child, prefix + inner)
    return found


def _yields(node: ast.AST) -> bool:
    own = (each for each in ast.iter_child_nodes(node) if not isinstance(each, _Function))
    return any(isinstance(each, ast.Yield | ast.YieldFrom) or _yields(each) for each in own)
