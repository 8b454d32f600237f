"""Flags the requests of clients that have gone over a limit, in a compiled loop."""

import numba
import numpy as np

import countmin.numba


@numba.njit(nogil=True)
def flag_requests(sketch, clients, limit):
    flagged = np.empty(len(clients), np.bool_)
    for i, client in enumerate(clients):
        flagged[i] = sketch.add_and_estimate(client) > limit
    return flagged


if __name__ == "__main__":
    clients = np.random.default_rng(0).zipf(1.5, 100_000)
    flagged = flag_requests(countmin.CountMinSketch(), clients, 5000)
    print("over the limit:", np.unique(clients[flagged]).tolist())
