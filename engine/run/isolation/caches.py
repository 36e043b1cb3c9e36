"""The frameworks' caches of downloads and compiled code, which a trial writes as usual."""

import getpass
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path


def inductor_cache(env: Mapping[str, str]) -> str:
    """It follows TMPDIR, which a trial may get a new one of."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid_{os.getuid()}"
    return env.get("TORCHINDUCTOR_CACHE_DIR") or f"{tempfile.gettempdir()}/torchinductor_{user}"


def cache_folders(env: Mapping[str, str], folder: Path) -> list[Path]:
    """A variable may point a cache at the project or the home folder. That one is left out."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home raises if there is none)

    def named(variable: str, default: Path | str) -> Path:
        return Path(os.path.expanduser(env.get(variable) or default))  # noqa: PTH111

    cache = named("XDG_CACHE_HOME", home / ".cache")
    hub, keras = named("HF_HOME", cache / "huggingface"), named("KERAS_HOME", home / ".keras")
    folders = [
        named("HF_HUB_CACHE", hub / "hub"),
        named("HF_DATASETS_CACHE", hub / "datasets"),
        named("HF_MODULES_CACHE", hub / "modules"),
        named("HF_XET_CACHE", hub / "xet"),
        named("TORCH_HOME", cache / "torch") / "hub",
        named("PYTORCH_KERNEL_CACHE_PATH", cache / "torch" / "kernels"),
        named("TORCH_EXTENSIONS_DIR", cache / "torch_extensions"),
        named("TRITON_CACHE_DIR", named("TRITON_HOME", home) / ".triton" / "cache"),
        named("CUDA_CACHE_PATH", home / ".nv" / "ComputeCache"),
        named("CUPY_CACHE_DIR", home / ".cupy" / "kernel_cache"),
        Path(inductor_cache(env)),
        keras / "datasets",
        keras / "models",
        *map(Path, filter(None, [env.get("JAX_COMPILATION_CACHE_DIR")])),
    ]
    real = [(folder / each).resolve() for each in folders]
    precious = [each.resolve() for each in (folder, home, Path(tempfile.gettempdir()))]
    return [each for each in real if not any(one.is_relative_to(each) for one in precious)]
