"""Fit liquidSVM with cells, in the interpreter that has it: liquid_peer.py DATA RESULT THREADS

liquidSVM is AGPL and needs NumPy 1, so it runs in an environment of its own.
"""

import sys
import sysconfig
import time

import numpy as np


def main(data_path: str, result_path: str, threads: str) -> None:
    variables = sysconfig.get_config_vars()
    variables["SO"] = variables["EXT_SUFFIX"]  # its loader asks for a name that Python has dropped
    from liquidSVM import mcSVM

    data = np.load(data_path)
    start = time.perf_counter()
    model = mcSVM(data["X"], data["y"], useCells=True, scale=1, threads=int(threads))
    seconds = time.perf_counter() - start
    predictions, _ = model.test(data["X_new"], data["y_new"])
    np.savez(result_path, seconds=seconds, actions=predictions[:, 0])


if __name__ == "__main__":
    main(*sys.argv[1:])
