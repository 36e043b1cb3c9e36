"""The scripts that costtui once harmed, each beside the same command without it."""

import shlex
import subprocess
import sys
import venv

import pytest

from tests.run.harness import COSTTUI, cli, report_of, until

WATCH = shlex.join([*COSTTUI, "watch", "--plain", "-o", "session.json", "--overwrite"])


def shell(line):
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True, timeout=170)


@pytest.mark.parametrize(
    ("step", "command"),
    [
        ("", "python cloudpickle_jit.py"),
        ("", "python save_collective.py"),
        ("", "python jit_script_save.py"),
        ("--step lite.py:step", "python cfg.py <(echo lr=1)"),
        ("--step lite.py:step", "./deverr.sh"),
        ("--step lite.py:step", "python devout.py"),
        ("--step lite.py:step", "python mix.py 2>&1"),
        ("--step lite.py:step", "./bg.sh"),
        ("--step lite.py:step", "env RC=5 ./setpp.sh"),
    ],
)
def test_its_output_and_its_status_are_its_own(folder, step, command):
    bare, watched = shell(command), shell(f"{WATCH} {step} -- {command}")
    assert watched.stdout[: len(bare.stdout)] == bare.stdout and bare.stdout + bare.stderr
    assert watched.stdout == bare.stdout or "2>&1" in command
    assert watched.stderr.startswith(bare.stderr) and watched.returncode == bare.returncode


def test_a_file_that_the_job_opens_anew_is_not_written_over(folder):
    shell(f"{WATCH} --step lite.py:step -- ./deverr.sh 2> errors")
    assert (folder / "errors").read_text().startswith("WARNING: loss is nan\n./deverr.sh\n")


def test_a_pickled_optimiser_loads_without_costtui(folder):
    assert shell(f"{WATCH} -- python cloudpickle_optimizer.py").stdout == "saved\n"
    assert shell("python cloudpickle_optimizer.py load").stdout == "loaded Lion\n"
    assert b"costtui" not in (folder / "opt.pkl").read_bytes()


def test_no_wait_is_cut_short_while_its_lines_are_sampled(folder):
    assert shell(f"{WATCH} -- python native_wait.py").stdout.startswith("usleep failed 0 ")
    lines = report_of("session.json")["series"][0]["lines"]
    assert {each["source"] for each in lines[:2]} == {
        "cut += libc.usleep(20_000) != 0",
        "signal.pause()",
    }


@pytest.mark.parametrize(
    ("script", "file", "first", "then"),
    [
        ("resume_train.py", "last.pt", "8 10", "8 100000"),
        ("save_on_interrupt.py", "final.pt", "500", "500000"),
    ],
)
def test_a_checkpoint_outlasts_a_trial(folder, script, file, first, then):
    shell(f"python {script} {first}")
    before = (folder / file).read_bytes()
    done = shell(f"{WATCH} --steps 30 -- python {script} {then}")
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)
    assert (folder / file).read_bytes() == before


@pytest.mark.parametrize("room", ["256k", "4k"])
def test_a_full_temporary_folder_leaves_the_job_running(folder, room):
    job = f"{WATCH} --step chatty.py:step -- python chatty.py"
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
    assert shell(f"{WATCH} --step lite.py:step -- {command}").returncode == 0
    assert report_of("session.json")["watched"][0]["steps"] == 12


def test_a_background_job_goes_on_after_its_wrapper(folder):
    subprocess.run(f"{WATCH} --step lite.py:step -- ./bg.sh > out", shell=True, check=True)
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
