"""What is tuned: a script's command, or a loop of ours around a function."""

import ast
import json
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ...errors import InputError
from ...probe.worker.protocol import StudyFile
from ...remedies.script import own_functions
from ...remedies.source import Skip, Source, called
from ...session.spec import Options, Program, Spec, StudySpec
from ..ab.versions import named_files
from ..steering.scripts import ScriptRun
from ..target import resolve
from ..watch.source import find_function, plan_runs
from ..workers.interpreter import choose_python

_PACKAGE = Path(__file__).absolute().parents[3]


@dataclass(frozen=True)
class Subject:
    study: StudySpec
    run: ScriptRun
    named: str | None  # the function that is one step
    is_function: bool
    stem: str  # of the patch's name


def subject_of(spec: Spec) -> Subject:
    assert spec.watch
    folder = Path(spec.folder or ".")
    if spec.program:
        script = next((each for each in named_files(spec) if each.suffix == ".py"), None)
        if named := spec.watch.step or (_eager_step(script) if script else None):
            find_function(named, folder)
        _, runs = plan_runs(spec)
        if runs[1:]:
            raise InputError("tune takes one setting: give --set a single value")
        run = ScriptRun(0, None, runs[0].argv, "")
        return Subject(_one_step(spec, run), run, named, False, script.stem if script else "script")
    python = choose_python(spec.options.python)
    target = resolve(spec, python, None).loadable
    assert isinstance(target, StudyFile)
    if target.preset:
        raise InputError(f"{spec.target} is a preset, and tune patches only your own code")
    fields = {
        "path": str(Path(target.path).resolve()),
        "name": target.name,
        "module": target.module,
    }
    boot, request = _PACKAGE / "engine/probe/worker/boot.py", [fields, spec.options.settings]
    run = ScriptRun(0, None, (python, str(boot), str(_PACKAGE), "loop", json.dumps(request)), "")
    return Subject(_one_step(spec, run), run, spec.target, True, Path(target.path).stem)


def _one_step(spec: Spec, run: ScriptRun) -> StudySpec:
    return plan_runs(replace(spec, program=Program(argv=run.argv), options=Options()))[0]


def _eager_step(script: Path) -> str | None:
    """A JAX script that jits nothing has no step that the hooks would see. Of the functions that
    its loops call, this takes the one that reaches the most code."""
    try:
        source = Source(str(script))
    except Skip:
        return None
    imported = {each.name.split(".")[0] for one in source.every(ast.Import) for each in one.names}
    imported |= {(one.module or "").split(".")[0] for one in source.every(ast.ImportFrom)}
    local = any(
        script.with_name(name).exists() or script.with_name(f"{name}.py").exists()
        for name in imported
        if name
    )
    if "jax" not in imported or local or any(w in source.text for w in ("jit", "pmap", "keras")):
        return None
    looped = {called(each) for each in source.every(ast.Call) if source.loops(each)}
    own = [each for each in source.every(ast.FunctionDef) if each.name in looped]

    def reach(function: ast.FunctionDef) -> tuple[bool, int]:
        every = own_functions(source, function)
        return any("grad" in ast.unparse(each) for each in every), len(every)

    return f"{script}:{max(own, key=reach).name}" if own else None
