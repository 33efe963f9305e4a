"""Real data sets that come with the package."""

from musvmstat.datasets._catalog import describe, load, names

__all__ = ["describe", "load", "names"]
