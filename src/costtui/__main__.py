"""The `costtui` command."""

from .tui.cli.main import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
