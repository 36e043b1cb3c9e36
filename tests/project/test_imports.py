"""The import contracts, confirmed in fresh interpreters."""

import subprocess
import sys


def modules_after(code):
    script = f"import sys; before = set(sys.modules)\n{code}\nprint(*set(sys.modules) - before)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return {name.partition(".")[0] for name in done.stdout.splitlines()[-1].split()}


def test_the_study_api_and_the_worker_need_only_the_standard_library():
    loaded = modules_after("import costtui, costtui.engine.probe.worker.worker; costtui.nccl_rows")
    ours = {name for name in loaded if not name.startswith("_sysconfigdata")}
    assert ours - sys.stdlib_module_names == {"costtui"}


def test_the_costtui_process_never_imports_a_framework():
    loaded = modules_after("import costtui; costtui.run('jax-dispatch', max_time=0.5)")
    assert "msgspec" in loaded and not loaded & {"jax", "torch"}


def test_the_picker_starts_without_the_analysis():
    assert "numpy" not in modules_after("import costtui.tui.app.application")
