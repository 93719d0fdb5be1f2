"""Average reward. For any V, the optimal gain lies between the least and greatest of T V - V."""

import numpy as np

from fastrl.kernels.rows import Rows
from fastrl.model.task import Names
from fastrl.planning import chains, discounted
from fastrl.planning.iteration import Budget, Result, greedy, improved, norm, stationary_Q
from fastrl.planning.sweeps import backup_rounding

_SWEEPS = {None: 200, "value": 20_000, "modified": 200, "policy": 1}


def solve(
    rows: Rows, names: Names, method: str | None, tol: float, budget: Budget, threads: int | None
) -> Result:
    """Relative value iteration; policy iteration if the chain mixes slowly or falls apart."""
    rounding = backup_rounding(rows.longest_row())

    def certify(V: np.ndarray) -> tuple[Result, np.ndarray]:
        after, policy = greedy(rows, V, 1, threads)
        moves = after[:-1] - V[:-1]
        low, high, floor = moves.min(), moves.max(), rounding * max(norm(V), norm(after))
        done = bool(high - low <= max(tol - floor, floor))
        return Result(V, policy, float(high - low + floor), done, float(low + high) / 2), moves

    V = np.zeros(rows.n_states + 1)
    while True:
        budget.take()
        result, moves = certify(V)
        if result.converged or budget.spent:
            return result
        if budget.used >= _SWEEPS[method]:
            break
        # A half step is a step of the lazy chain (P + I) / 2, which is never periodic.
        V = np.append(V[:-1] + (moves - moves[0]) / 2, 0.0)

    # A poor policy may settle too slowly for its bias to be computed, so start near the best.
    patient = rows._replace(discount=1 - 1e-3 / (rows.n_states + 1000))
    policy, seen = discounted.solve(patient, None, 0.0, Budget(), threads).policy, set()
    while policy.tobytes() not in seen:
        seen.add(policy.tobytes())
        gain, bias = gain_and_bias(chains.following(rows, policy))
        budget.take()
        result = certify(bias)[0]
        if result.converged or budget.spent:
            return result
        margin = 8 * rounding * (norm(bias) + norm(gain))
        later_gain = stationary_Q(
            rows._replace(reward=np.where(rows.reward > -np.inf, 0.0, -np.inf)), gain
        )
        better = improved(later_gain, policy, margin)
        if (better == policy).all():
            keeps_gain = later_gain >= later_gain.max(axis=1, keepdims=True) - margin
            better = improved(
                np.where(keeps_gain, stationary_Q(rows, bias), -np.inf), policy, margin
            )
        policy = better
    worst, best = int(gain[:-1].argmin()), int(gain[:-1].argmax())
    if gain[best] - gain[worst] > max(tol, margin):
        raise ValueError(
            f"the optimal average reward differs between states: {gain[worst]:.6g} from "
            f"{names.state(worst)} and {gain[best]:.6g} from {names.state(best)}; "
            "give a discount or a horizon instead"
        )
    return result._replace(converged=True)


def gain_and_bias(chain: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Both (S + 1,), for any chain. The bias is 0 at the first state of each recurrent class."""
    import scipy.sparse as sp
    from scipy.sparse.csgraph import connected_components

    S = chain.n_states
    P = chain.matrix()[:, :S]
    P.sum_duplicates()
    _, component = connected_components(P, connection="strong")
    edges = P.tocoo()
    leaving = component[edges.row] != component[edges.col]
    recurrent = ~np.isin(component, component[edges.row[leaving]])
    inner, outer = np.flatnonzero(recurrent), np.flatnonzero(~recurrent)
    system = (sp.eye_array(S) - P).tocsr()

    # Where the bias is pinned to 0, its column carries the class's gain instead.
    _, firsts, member = np.unique(component[inner], return_index=True, return_inverse=True)
    free = np.ones(len(inner))
    free[firsts] = 0
    classes = sp.csr_array(
        (np.ones(len(inner)), (np.arange(len(inner)), firsts[member])), shape=(len(inner),) * 2
    )
    (solved,) = chains.solve_linear(
        system[inner][:, inner].multiply(free) + classes, chain.reward[inner]
    )
    gain, bias = np.zeros(S + 1), np.zeros(S + 1)
    gain[inner], bias[inner] = solved[firsts[member]], solved * free
    if outer.size:
        transient, exits, least = system[outer][:, outer], P[outer][:, inner], gain[inner].min()
        gain[outer] = least + chains.solve_linear(transient, exits @ (gain[inner] - least))[0]
        excess = chain.reward[outer] - gain[outer] + exits @ bias[inner]
        (bias[outer],) = chains.solve_linear(transient, excess)
    return gain, bias


def evaluate(chain: Rows, start: np.ndarray) -> Result:
    gain, bias = gain_and_bias(chain)
    residual = norm(stationary_Q(chain, bias)[:, 0] - gain[:-1] - bias[:-1])
    error = residual + backup_rounding(chain.longest_row()) * (norm(bias) + norm(gain))
    return Result(bias, np.empty(0), error, True, float(start @ gain[:-1]))
