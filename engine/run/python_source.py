"""The text of a Python file, in whatever encoding it declares."""

from importlib.util import decode_source
from pathlib import Path

from ..errors import InputError


def read_source(path: Path) -> str:
    try:
        return decode_source(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, UnicodeDecodeError):
        raise InputError(f"{path} is not UTF-8, nor in an encoding that it declares") from None
