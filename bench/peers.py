"""Other libraries, each as a function that does the same work; absent ones are left out."""

import json
import os
import subprocess
from importlib.util import find_spec
from pathlib import Path

import baselines
import numpy as np

WANTED = bool(os.environ.get("FASTRL_BENCH_PEERS"))


def has(package):
    return WANTED and find_spec(package) is not None


def _quantecon(P, R, discount):
    from quantecon.markov import DiscreteDP

    return DiscreteDP(R.ravel(), P, discount, *np.divmod(np.arange(R.size), R.shape[1]))


def finite(P, R, H):
    """Each returns V at stage 0."""
    rivals = {"SciPy": lambda: baselines.backward_induction(P, R, H)[0][0]}
    if has("quantecon"):
        from quantecon.markov import backward_induction

        problem = _quantecon(P, R, 1.0)
        rivals["QuantEcon"] = lambda: backward_induction(problem, H)[0][0]
    return rivals


def discounted(P, R, discount, tol):
    """Each returns V."""
    rivals = {"SciPy": lambda: baselines.modified_policy_iteration(P, R, discount, tol)}
    if has("quantecon"):
        problem = _quantecon(P, R, discount)
        for k in (5, 20, 100):
            rivals[f"QuantEcon k={k}"] = lambda k=k: (
                problem.solve("mpi", epsilon=tol, k=k, max_iter=10**6).v
            )
    if has("mdpsolver"):
        import mdpsolver

        def nested(values):
            rows = [row.tolist() for row in np.split(values, P.indptr[1:-1])]
            return [rows[first : first + R.shape[1]] for first in range(0, R.size, R.shape[1])]

        model = mdpsolver.model()
        model.mdp(
            discount, R.tolist(), tranMatProbs=nested(P.data), tranMatColumns=nested(P.indices)
        )
        zeros, first_actions = [0.0] * len(R), [0] * len(R)

        def solve():  # left alone, it would start from its last answer
            model.solve(tolerance=tol, initValueVector=zeros, initPolicy=first_actions)
            return model.getValueVector()

        rivals["mdpsolver"] = solve
    return rivals


def simulators(chain, episodes, H):
    """Each returns the states (episodes, H + 1) of walks from state 0."""
    walk = baselines.walker(chain)
    rivals = {"Numba loops": lambda: walk(episodes, H)}
    if has("quantecon"):
        from quantecon import MarkovChain

        markov = MarkovChain(chain)
        rivals["QuantEcon"] = lambda: markov.simulate_indices(
            H + 1, init=0, num_reps=episodes, random_state=0
        )
    return rivals


class Rlberry:
    """rlberry pins an old Gymnasium, so it answers from a process in an environment of its own."""

    def __init__(self):
        script = Path(__file__).with_name("rlberry_worker.py")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(["uv", "run", "-q", "--script", script], text=True, **pipes)

    def ask(self, **request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.communicate()
