"""`costtui doctor --self-test`: measures a study and watches a script, as for any user."""

import json
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from ..probe.inspectors.user_code import PRESETS
from ..session.events import Session
from ..session.spec import Options, Program, Spec, Tune, Watch
from .run import Run, make_spec
from .self_checks import GPU_REMEDIES, SelfCheck, judge, judge_remedies, undecided
from .workers.interpreter import choose_python, device_environment, missing_modules

FRAMEWORKS = ("torch", "jax")
STEPS = 24  # of the script
POLL = 0.2  # seconds
_STUDY = """from pathlib import Path

from costtui.presets._workloads.self_test import declare

study = declare({framework!r}, Path(__file__).with_suffix(".json"))
"""


@dataclass
class SelfTest:
    checks: list[SelfCheck] = field(default_factory=list)
    sessions: dict[str, Session] = field(default_factory=dict)  # by framework

    @property
    def failed(self) -> bool:
        return any(check.verdict == "fail" for check in self.checks)


def run_self_test(
    options: Options,
    frameworks: Sequence[str] = FRAMEWORKS,
    announce: Callable[[str], None] = lambda framework: None,
) -> SelfTest:
    device_environment(options.device)  # refuses a bad device, also where nothing will run
    chosen, result = choose_python(options.python), SelfTest()
    missing = missing_modules(chosen, frameworks)
    for framework in frameworks:
        if framework in missing:
            reason = f"{framework} is not installed in {chosen}"
            result.checks += undecided(framework, "skipped", reason)
            continue
        announce(framework)
        with tempfile.TemporaryDirectory(prefix="costtui-self-test-") as folder:
            study = Path(folder) / f"self_test_{framework}.py"
            study.write_text(_STUDY.format(framework=framework))
            run = _finished(make_spec(str(study), replace(options, python=chosen)))
            result.sessions[framework] = run.session
            if run.error:
                result.checks += undecided(framework, "fail", run.error)
                continue
            result.checks += judge(framework, run.report())
            side = json.loads(study.with_suffix(".json").read_text())["side"]
        run = _finished(_script(framework, side // 2, chosen, options.device))
        result.sessions[f"{framework} script"] = run.session
        result.checks += judge(framework, run.report())
        on_gpu = result.checks[-1].device not in (None, "cpu")
        if framework == "torch" and on_gpu and not options.quick:
            announce("tune's remedies")
            with tempfile.TemporaryDirectory(prefix="costtui-self-test-") as folder:
                run = _finished(_tuning(Path(folder), chosen, options.device))
            result.sessions["torch tuning"] = run.session
            result.checks += judge_remedies(run.report())
    return result


def _tuning(folder: Path, python: str, device: str | None) -> Spec:
    """Only a copy of the script counts as the user's code."""
    script = str(shutil.copy(f"{PRESETS}_workloads/self_test_tuning.py", folder))
    variables = (f"{name}={value}" for name, value in device_environment(device).items())
    spec = make_spec("", Options(in_place=True), Program(argv=("env", *variables, python, script)))
    return replace(spec, folder=str(folder), watch=Watch(), tune=Tune(only=GPU_REMEDIES))


def _script(framework: str, side: int, python: str, device: str | None) -> Spec:
    """It writes nothing, so it needs no isolation."""
    variables = (f"{name}={value}" for name, value in device_environment(device).items())
    argv = ("env", *variables, python, f"{PRESETS}_workloads/self_test_script.py")
    spec = make_spec("", Options(in_place=True), Program(argv=(*argv, framework, str(side))))
    return replace(spec, watch=Watch(steps=STEPS))


def _finished(spec: Spec) -> Run:
    run = Run(spec)
    run.start()
    try:
        while not run.wait(POLL):
            pass
    except KeyboardInterrupt:
        run.interrupt()
        run.wait()
        raise
    return run
