"""UCB-VI's regret on RiverSwim, beside its bound."""

import matplotlib.pyplot as plt

import fastrl as fr


def main(episodes=10**7):
    mdp = fr.envs.river_swim()
    runs = fr.compare(mdp, [fr.UCBVI("classic"), fr.UCBVI()], episodes, seeds=16)
    marks, value_range = runs["ucbvi"].episodes, mdp.return_bounds[1][0]
    task = {"n_states": 6, "n_actions": 2, "horizon": 20, "delta": 0.05, "value_range": value_range}
    bound = [fr.bounds.ucbvi_regret_bound(episodes=t, **task) for t in marks]

    ax = fr.plot(runs, plt.subplots(figsize=(6, 3.8), layout="constrained")[1])
    ax.loglog(marks, bound, "k--", label="bound")
    ax.legend()
    plt.savefig("regret_bound.png", dpi=110)
    return runs, bound


if __name__ == "__main__":
    main()
