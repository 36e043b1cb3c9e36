"""The hooks of a trial: it changes none of the user's files, and registers no run anywhere."""

import errno
import os
import resource
import sys
from collections.abc import Sequence
from typing import Any

from ..unseen import calling, replace
from .trackers import keep_offline

# The processes of a worker or a trial are marked by this resource limit, RLIMIT_LOCKS. A child that
# calls setsid and loses its parent may also clear its environment, but it keeps its limits. Linux
# has stored this one without enforcing it since 2.4.25, and Python has no name for it.
FAMILY_LIMIT = 10


def install(means: str, files: str, shared: str, direct: Sequence[str], staged: str) -> None:
    """`files` takes the trial's writes, and `shared` is a temporary folder. `direct` and `staged`
    are as for `Places`."""
    if means != "in-place" and resource.getrlimit(FAMILY_LIMIT)[0] == resource.RLIM_INFINITY:
        sys.stderr.write(
            "costtui: a launcher such as srun started this process outside the trial, where it "
            "could change your files: run costtui under the launcher, or give --in-place\n"
        )
        os._exit(2)
    keep_offline(shared)
    if means in ("refusal", "redirection"):
        from .redirect import redirect
        from .shadow import Places

        redirect(files, Places(direct, staged))
    if means != "in-place":
        for name in ("rename", "replace"):
            replace(os, name, calling(getattr(os, name), _copying_folders(getattr(os, name))))


def _copying_folders(rename: Any) -> Any:
    """Neither an overlay nor the shadow can rename a folder that was there before the trial."""

    def move(src: Any, dst: Any, **where: Any) -> None:
        try:
            rename(src, dst, **where)
        except OSError as error:
            if error.errno != errno.EXDEV or where:
                raise
            import shutil

            if os.path.isdir(src) and not os.path.islink(src):
                if os.path.isdir(dst):
                    os.rmdir(dst)
                shutil.copytree(src, dst, symlinks=True)
                shutil.rmtree(src)
            else:  # overlays are separate file systems, where the user's folders may be on one
                if os.path.lexists(dst):
                    os.unlink(dst)
                shutil.copy2(src, dst, follow_symlinks=False)
                os.unlink(src)

    return move
