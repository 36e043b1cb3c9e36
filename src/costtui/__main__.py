"""The `costtui` command."""

import sys

from .tui.cli.streams import has_terminal, leave


def main() -> None:
    """A bare `costtui` skips the argument parser, whose import would delay the picker."""
    if not sys.argv[1:] and has_terminal():
        from .tui.cli.dashboard import show_dashboard

        leave(show_dashboard(None, ascii=False))
    from .tui.cli.main import main as run_command

    run_command()


if __name__ == "__main__":
    main()
