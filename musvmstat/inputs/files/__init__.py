"""Data files, read as the tables that their authors meant."""

from musvmstat.inputs.files.reading import read_data, read_for_fit

__all__ = ["read_data", "read_for_fit"]
