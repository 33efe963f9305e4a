"""Bounds, intervals, comparisons and robustness."""
