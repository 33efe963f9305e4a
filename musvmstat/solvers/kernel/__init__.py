"""The kernel solver. docs/kernel-solver.md describes the method."""
