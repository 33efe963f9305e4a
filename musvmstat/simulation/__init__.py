"""Monte Carlo experiments: the paper's designs, your own, and a runner for both."""

from musvmstat.simulation.designs import Design, oracle_ratio, preference

__all__ = ["Design", "oracle_ratio", "preference"]
