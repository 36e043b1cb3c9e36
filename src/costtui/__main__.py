"""The `costtui` command."""

import os
import sys


def main() -> None:
    """A bare `costtui` skips the argument parser, whose import would delay the picker."""
    # PYTHONPATH is set for the user's code, whose `secrets.py` must not replace the standard one.
    standard = os.path.dirname(os.__file__)  # noqa: PTH120
    sys.path.sort(key=lambda entry: not entry.startswith(standard) or "-packages" in entry)
    from .tui.cli.streams import has_terminal, leave

    if not sys.argv[1:] and has_terminal():
        from .tui.cli.dashboard import show_dashboard

        leave(show_dashboard(None, ascii=False))
    from .tui.cli.main import main as run_command

    run_command()


if __name__ == "__main__":
    main()
