"""What planning on n samples of every pair loses, beside what the PAC bound allows."""

import matplotlib.pyplot as plt
import numpy as np

import fastrl as fr


def main(samples=tuple(10**k for k in range(11)), repeats=200):
    mdp = fr.envs.garnet(20, horizon=20)
    best, losses = fr.solve(mdp).value, np.zeros((len(samples), repeats))
    for i, seed in np.ndindex(losses.shape):
        policy = fr.solve(fr.sample(mdp, samples[i], seed=seed).to_mdp()).policy
        losses[i, seed] = best - fr.evaluate(mdp, policy).value
    measured = np.quantile(losses, 0.95, axis=1)
    task = {"n_states": 20, "n_actions": 4, "horizon": 20, "delta": 0.05}
    bound = [fr.bounds.pac_policy_loss(n=n, **task) for n in samples]

    _, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
    ax.plot(samples, bound, "k--", label="PAC bound at 95%")
    ax.plot(samples, measured, "o-", label="measured, 95th percentile")
    ax.set(xscale="log", xlabel="samples of each pair", ylabel="policy loss")
    ax.set_yscale("symlog", linthresh=1e-6)
    ax.set_ylim(-3e-7, 1e4)
    ax.legend()
    plt.savefig("pac.png", dpi=110)
    return measured, bound


if __name__ == "__main__":
    main()
