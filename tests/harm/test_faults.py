"""The scripts that costtui once harmed, each beside the same command without it."""

import shlex
import subprocess
import sys
import venv

import pytest

from tests import forking
from tests.run.harness import cli, report_of, until


def watch(python=None):
    words = ["-m", "costtui", "watch", "--plain", "-o", "session.json", "--overwrite"]
    return shlex.join([*(python or forking.python()), *words])


def shell(line):
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True, timeout=170)


@pytest.mark.parametrize(
    "command",
    [
        "python cfg.py <(echo lr=1)",
        "./deverr.sh",
        "python devout.py",
        "python mix.py 2>&1",
        "./bg.sh",
        "env RC=5 ./setpp.sh",
    ],
)
def test_its_output_and_its_status_are_its_own(folder, command):
    bare, watched = shell(command), shell(f"{watch()} --step lite.py:step -- {command}")
    assert watched.stdout[: len(bare.stdout)] == bare.stdout and bare.stdout + bare.stderr
    assert watched.stdout == bare.stdout or "2>&1" in command
    assert watched.stderr.startswith(bare.stderr) and watched.returncode == bare.returncode


def test_a_file_that_the_job_opens_anew_is_not_written_over(folder):
    shell(f"{watch()} --step lite.py:step -- ./deverr.sh 2> errors")
    assert (folder / "errors").read_text().startswith("WARNING: loss is nan\n./deverr.sh\n")


def test_a_jitted_function_can_be_pickled(folder):
    done = shell(f"{watch()} -- python cloudpickle_jit.py")
    assert done.returncode == 0, done.stderr
    assert [*map(float, done.stdout.strip("[]\n").split())] == pytest.approx([0.9**21] * 4, 1e-4)


def test_an_optimiser_a_collective_and_a_scripted_function_are_saved_without_costtui(folder):
    """The three scripts share an interpreter, since importing torch is most of their time."""
    scripts = ["cloudpickle_optimizer.py", "save_collective.py", "jit_script_save.py"]
    (folder / "each.py").write_text(
        f"import runpy\nfor script in {scripts}: runpy.run_path(script, run_name='__main__')"
    )
    done = shell(f"{watch()} -- python each.py")
    assert (done.returncode, done.stdout) == (0, "saved\nsaved\ntensor([2., 2.])\n"), done.stderr
    assert shell("python cloudpickle_optimizer.py load").stdout == "loaded Lion\n"
    assert b"costtui" not in (folder / "opt.pkl").read_bytes() + (folder / "whole.pt").read_bytes()


def test_no_wait_is_cut_short_while_its_lines_are_sampled(folder):
    assert shell(f"{watch()} -- python native_wait.py").stdout.startswith("usleep failed 0 ")
    lines = report_of("session.json")["series"][0]["lines"]
    assert {each["source"] for each in lines[:2]} == {
        "cut += libc.usleep(20_000) != 0",
        "signal.pause()",
    }


@pytest.mark.parametrize(
    ("command", "file"),
    [("resume_train.py 8 100000", "last.pt"), ("save_on_interrupt.py 500000", "final.pt")],
)
def test_a_checkpoint_outlasts_a_trial(folder, command, file):
    torch = pytest.importorskip("torch")
    torch.save(torch.nn.Linear(64, 64).state_dict() | {"table": torch.ones(25_000_000)}, file)
    before = (folder / file).read_bytes()
    done = shell(f"{watch()} --steps 30 -- python {command}")
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)
    assert (folder / file).read_bytes() == before


@pytest.mark.parametrize("room", ["256k", "4k"])
def test_a_full_temporary_folder_leaves_the_job_running(folder, room):
    job = f"{watch([sys.executable])} --step chatty.py:step -- python chatty.py"
    inside = f"mount -t tmpfs -o size={room} tmpfs $TMPDIR && {job}"
    if shell("unshare -Urm true").returncode:
        pytest.skip("needs a user namespace, to mount a small folder")
    done = shell(f"unshare -Urm bash -c {shlex.quote(inside)}")
    assert (done.returncode, done.stdout) == (0, shell("python chatty.py").stdout)


def test_a_data_folder_that_cannot_be_made_leaves_the_job_running(folder, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(folder / "lite.py"))
    done = cli("watch", "--step", "lite.py:step", "--", "python", "lite.py")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "loss 11")
    (rescued,) = folder.glob("costtui-rescued-*.json")
    assert report_of(rescued)["watched"][0]["steps"] == 12


@pytest.mark.parametrize(
    ("installed", "command"),
    [
        (True, "./setpp.sh"),
        (True, "sh -c 'PYTHONPATH=. python lite.py'"),
        (False, "./setpp.sh"),
        (
            False,
            "bash -c 'go() { . env/bin/activate; export PYTHONPATH=.; exec python lite.py; }; go'",
        ),
        (False, "bash -c 'PYTHONPATH=.:$PYTHONPATH python lite.py'"),
        (
            False,
            """python -c 'import os, subprocess as s
s.run(["python", "lite.py"], env={**os.environ, "PYTHONPATH": "."})'""",
        ),
    ],
)
def test_a_wrapper_that_sets_pythonpath_is_watched(folder, monkeypatch, installed, command):
    """Whether costtui is `installed` beside the script or not."""
    if not installed:
        venv.create(folder / "env", symlinks=True)
        monkeypatch.setenv("PATH", str(folder / "env" / "bin"), prepend=":")
    assert shell(f"{watch()} --step lite.py:step -- {command}").returncode == 0
    assert report_of("session.json")["watched"][0]["steps"] == 12


def test_a_background_job_goes_on_after_its_wrapper(folder):
    subprocess.run(f"{watch()} --step lite.py:step -- ./bg.sh > out", shell=True, check=True)
    until(lambda: "loss 149" in (folder / "out").read_text())


def test_the_users_own_bash_env_is_still_read(folder, monkeypatch):
    (folder / "own").write_text("GREETING=hello")
    monkeypatch.setenv("BASH_ENV", str(folder / "own"))
    show = f"echo $GREETING; {sys.executable} -c 'import os; print(os.environ[\"BASH_ENV\"])'"
    assert cli("watch", "--", "bash", "-c", show).stdout == f"hello\n{folder / 'own'}\n"


def test_a_module_on_the_jobs_path_does_not_replace_one_that_costtui_needs(folder, monkeypatch):
    (folder / "secrets.py").write_text("KEY = 1")
    monkeypatch.setenv("PYTHONPATH", ".")
    assert cli("watch", "--", "python", "-c", "import secrets; print(secrets.KEY)").stdout == "1\n"


def test_a_script_with_no_first_line_for_its_interpreter_runs(folder):
    (folder / "plain").write_text("echo ran")
    (folder / "plain").chmod(0o755)
    assert cli("watch", "--", "./plain").stdout == "ran\n"
