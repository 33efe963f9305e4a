"""Optimisers. They see arrays only."""
