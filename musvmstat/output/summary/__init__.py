"""A fit on one screen."""

from musvmstat.output.summary.printable import Summary

__all__ = ["Summary"]
