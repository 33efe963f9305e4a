"""The `musvmstat` command."""

from musvmstat.cli.run import main

__all__ = ["main"]
