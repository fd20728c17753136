"""Fit the frequency filter's expectations again, on simulated structures.

python benchmarks/fit_filter.py [--evaluations N] [--seed N]

Each evaluation tracks every structure of accuracy.py, and takes about half a minute.
"""

import argparse

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from accuracy import score, structures, tracks
from modetrack.tracking import imm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    records = [structure.record(s) for structure, s in structures(options.seed).values()]
    shipped = np.array(imm.TUNING)

    def cost(logarithms):
        """The mean logarithm of the errors, with a penalty for what is not covered."""
        imm.TUNING = imm.Tuning(*(shipped * np.exp(logarithms)).tolist())
        terms = []
        for record in records:
            for kind, found in tracks(record).items():
                error, coverage, _ = score(record, found, live=kind == "live")
                terms.append(np.log(np.nan_to_num(error, nan=1.0)) + 3 * (1 - coverage))
        print(f"{np.mean(terms):.4f}", *(f"{value:.3g}" for value in imm.TUNING), flush=True)
        return np.mean(terms)

    simplex = np.vstack([np.zeros(len(shipped)), 0.4 * np.eye(len(shipped))])
    settings = {"maxfev": options.evaluations, "initial_simplex": simplex}
    best = minimize(cost, simplex[0], method="Nelder-Mead", options=settings).x
    print(imm.Tuning(*(float(f"{value:.2g}") for value in shipped * np.exp(best))))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
