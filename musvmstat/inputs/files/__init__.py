"""Data files, read as the tables that their authors meant."""

from musvmstat.inputs.files.read import read_data

__all__ = ["read_data"]
