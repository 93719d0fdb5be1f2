"""How far a value moves when the model is wrong, beside what the simulation lemma allows."""

import matplotlib.pyplot as plt
import numpy as np

import fastrl as fr


def error_and_bound(mdp, other):
    policy, (eps_r, eps_p) = fr.solve(mdp).policy, fr.model_error(mdp, other)
    error = abs(fr.evaluate(mdp, policy).value - fr.evaluate(other, policy).value)
    return error, fr.bounds.simulation_lemma(eps_r=eps_r, eps_p=eps_p, horizon=mdp.horizon)


def leaky(p):
    """The worst case: a paying state that leaks into one that never pays."""
    return fr.MDP.from_dense([[[1 - p, p]], [[0, 1]]], [[1], [0]], horizon=20)


def main(points=150):
    river, sizes = fr.envs.river_swim(), np.geomspace(10, 1e9, points).astype(int)
    pairs = {
        "RiverSwim and its estimates": [
            (river, fr.sample(river, n, seed=n).to_mdp()) for n in sizes
        ],
        "a leak": [(leaky(0), leaky(p)) for p in np.geomspace(2e-5, 0.3, 12)],
    }
    found = {name: np.transpose([error_and_bound(*pair) for pair in pairs[name]]) for name in pairs}

    _, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
    ax.loglog([1e-3, 100], [1e-3, 100], "k--", label="error = bound")
    for name, (error, bound) in found.items():
        ax.loglog(bound, error, ".", label=name)
    ax.set(xlabel="the simulation lemma's bound", ylabel="measured error in value")
    ax.legend()
    plt.savefig("simulation_lemma.png", dpi=110)
    return found


if __name__ == "__main__":
    main()
