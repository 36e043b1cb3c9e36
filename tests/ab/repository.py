"""A small git repository, whose commit is A and whose working tree is B."""

import os
import subprocess
import textwrap

from tests.run.harness import cli

STUDY = """
    import costtui as ct
    from library import core

    study = ct.Study("project")

    @study.case()
    def step():
        return ct.Timed(core.step, figures={"planted": core.MILLISECONDS})
"""


def library(milliseconds, top="library"):
    core = f"""
        import time

        MILLISECONDS = {milliseconds}

        def step():
            end = time.thread_time() + MILLISECONDS / 1000
            while time.thread_time() < end:
                pass
    """
    return {f"{top}/__init__.py": "", f"{top}/core.py": core}


class Repository:
    def __init__(self, folder, files):
        self.folder = folder
        self.temporary = folder.with_name("tmp")
        self.temporary.mkdir(exist_ok=True)
        self.env = os.environ | {"TMPDIR": str(self.temporary)}
        self.write(files)
        self.git("init", "-q", "-b", "main")
        self.commit()

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(textwrap.dedent(text))

    def git(self, *words):
        settings = ["user.name=test", "user.email=test@example.com", "protocol.file.allow=always"]
        command = ["git", *(word for each in settings for word in ("-c", each)), *map(str, words)]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)

    def commit(self):
        self.git("add", ".")
        self.git("commit", "-qm", "a commit")

    def on_path(self, folder):
        paths = [str(folder), *filter(None, [self.env.get("PYTHONPATH")])]
        self.env["PYTHONPATH"] = os.pathsep.join(paths)

    def ab(self, *arguments, rev="main"):
        words = ["--quick", "--no-trace", *["--rev", rev] * bool(rev), *arguments]
        return cli("ab", *words, cwd=self.folder, env=self.env)

    def refusal(self, *arguments, **keywords):
        done = self.ab(*arguments, **keywords)
        assert (done.returncode, done.stdout) == (2, ""), done.stderr
        assert not any(self.temporary.iterdir())
        return done.stderr.splitlines()[-1]

    def snapshot(self):
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}
