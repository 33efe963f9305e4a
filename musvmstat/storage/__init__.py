"""Saving a fit and loading it again, without pickle."""
