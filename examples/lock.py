"""On the combination lock, each extra step doubles epsilon-greedy's cost, but not an optimist's."""

import matplotlib.pyplot as plt
import numpy as np

import fastrl as fr


def episodes_to_open(horizon, agent, seeds):
    """The median episode in which the lock first opens."""
    run = fr.learn(fr.envs.combination_lock(horizon), agent, 2000 + 8 * 2**horizon, seeds=seeds)
    return np.median(np.where(run.returns > 0, run.episodes, np.inf).min(axis=1))


def main(horizons=range(2, 17), seeds=64):
    agents = fr.EpsilonGreedy(), fr.UCBVI(), fr.RMax()
    costs = {a.name: [episodes_to_open(horizon, a, seeds) for horizon in horizons] for a in agents}
    _, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
    for name, cost in costs.items():
        ax.semilogy(horizons, cost, "o-", label=name)
    ax.semilogy(horizons, 2.0 ** np.array(horizons), "k:", label="$2^H$")
    ax.set(xlabel="horizon H", ylabel="episodes until the lock first opens (median)")
    ax.legend()
    plt.savefig("lock.png", dpi=110)
    return costs


if __name__ == "__main__":
    main()
