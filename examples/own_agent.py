"""A new agent in your own compiled code: optimism that fades as 1 / n, beside built-in agents."""

import matplotlib.pyplot as plt
import numba
import numpy as np

import fastrl as fr
from fastrl import kernels


@numba.njit
def fading_optimism(arrays, v_max, gaps, episodes, rng):
    (S, A), H = kernels.sizes(arrays), len(gaps)
    tally, Q, regret = kernels.new_tally(arrays), np.empty((H, S, A)), np.zeros(episodes)
    for episode in range(episodes):
        V = np.zeros(S)
        for h in range(H - 1, -1, -1):
            kernels.back_up(tally, h, V, Q[h])
            visits = kernels.visits(tally, h)
            for s in range(S):
                for a in range(A):
                    Q[h, s, a] += v_max[h] / (1 + visits[s, a])
                V[s] = min(Q[h, s].max(), v_max[h])
        state = kernels.draw_start(arrays, rng)
        for h in range(H):
            action = kernels.greedy_action(Q[h, state], rng)
            regret[episode] += gaps[h, state, action]
            step = kernels.draw_step(arrays, h, state, action, rng)
            kernels.update_counts(tally, step)
            if step.terminated:
                break
            state = step.next_state
    return regret.cumsum()


def main(episodes=1000, seeds=16):
    mdp = fr.envs.river_swim()
    best = fr.solve(mdp)
    fixed = mdp.arrays, mdp.return_bounds[1], best.V[:-1, :, None] - best.Q, episodes
    mine = np.mean(
        [fading_optimism(*fixed, np.random.default_rng(s)) for s in range(seeds)], axis=0
    )

    runs = fr.compare(mdp, [fr.UCBVI(scale=0.3), fr.PSRL()], episodes, seeds=seeds)
    ax = fr.plot(runs, plt.subplots(figsize=(6, 3.8), layout="constrained")[1])
    ax.plot(np.arange(1, episodes + 1), mine, label="fading optimism")
    ax.legend()
    plt.savefig("own_agent.png", dpi=110)
    return mine


if __name__ == "__main__":
    main()
