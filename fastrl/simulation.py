"""Drawing from a known model: whole episodes, or a fixed number of steps from every pair."""

from typing import Any

import numpy as np

from fastrl import checks
from fastrl.kernels.generating import multinomial_rows
from fastrl.kernels.sampling import Steps, alias_table, walk, walker_scratch
from fastrl.kernels.threads import over_range, thread_count
from fastrl.model import MDP, Counts, Transitions, require_mdp
from fastrl.model.policy import read_policy
from fastrl.model.transitions import STEP_BYTES

LONGEST_UNCUT_EPISODE = 10**6
_STEP_WORK, _BINOMIAL_WORK = 8, 20
_STEP_TYPES = "i4", "i4", "i4", "i4", "f8", "i4", "?"


def rollout(
    mdp: MDP,
    policy: Any,
    episodes: int,
    *,
    seed: int | None = None,
    max_steps: int | None = None,
    threads: int | None = None,
) -> Transitions:
    """Play ``policy``; an episode stops on termination, at the horizon, or after ``max_steps``.

    Episode e depends on ``seed`` and e alone. ``returns`` are discounted.
    """
    require_mdp(mdp)
    episodes = checks.whole_number("episodes", episodes, 0, 2**31 - 1)
    seed, threads = checks.seed_or_entropy(seed), thread_count(threads)
    limits = [mdp.horizon] if mdp.horizon else []
    if max_steps is not None:
        limits.append(checks.whole_number("max_steps", max_steps, 1, 2**31 - 1))
    if not limits and not mdp.rows.terminates:
        raise ValueError("this model has no horizon and never terminates; pass max_steps")
    limit = min(limits, default=LONGEST_UNCUT_EPISODE + 1)
    actions, shares = read_policy(mdp, policy)
    action_alias = np.empty(0, np.uint32)
    if shares.size:
        A = mdp.n_actions
        indptr = np.arange(0, shares.size + 1, A, dtype=np.uint32)
        choices = np.tile(np.arange(A, dtype=np.uint32), shares.size // A)
        action_alias = alias_table(indptr, choices, shares.ravel())
    stride = mdp.n_states if len(actions) + len(shares) > 1 else 0

    def require_room(steps: float) -> None:
        job = f"recording {steps:,.0f} steps"
        checks.require_memory(STEP_BYTES * steps + 16 * episodes, job, "ask for fewer episodes")

    require_room(episodes * (1 if mdp.rows.terminates else limit))
    offsets, returns = np.arange(episodes + 1) * limit, np.zeros(episodes)
    fixed = mdp.arrays, actions.ravel(), action_alias, stride, seed, limit, offsets

    def play(steps: Steps, first: int, last: int, length: float) -> None:
        def some(a: int, b: int) -> None:
            walk(*fixed, steps, returns, walker_scratch(), first + a, first + b)

        over_range(some, (), last - first, int(_STEP_WORK * length * (last - first)), threads)

    if mdp.rows.terminates:
        # A first pass finds the lengths, in growing batches so that trouble shows early.
        nothing, done, length = Steps(*(np.empty(0, kind) for kind in _STEP_TYPES)), 0, float(limit)
        while done < episodes:
            last = min(episodes, 8 * done + 32)
            play(nothing, done, last, length)
            done, length = last, offsets[1 : last + 1].mean()
            if not limits and offsets[1 : last + 1].max() == limit:
                raise ValueError(
                    f"an episode had not ended after {LONGEST_UNCUT_EPISODE:,} steps; "
                    "pass max_steps, or give the model a horizon"
                )
            require_room(length * episodes)
        np.cumsum(offsets, out=offsets)
    steps = Steps(*(np.zeros(offsets[-1], kind) for kind in _STEP_TYPES))
    play(steps, 0, episodes, offsets[-1] / max(episodes, 1))
    return Transitions(*steps, returns, seed, mdp.task.names)


def sample(mdp: MDP, n: int, *, seed: int | None = None) -> Counts:
    """``n`` draws from every available pair, in time that does not grow with ``n``."""
    require_mdp(mdp)
    n, seed = checks.whole_number("n", n, 1, 2**53), checks.seed_or_entropy(seed)
    rows, drawn = mdp.rows, np.empty(len(mdp.rows.successor))
    args = rows, mdp.storage.idle.ravel(), n, seed, drawn
    over_range(multinomial_rows, args, len(rows.reward), _BINOMIAL_WORK * len(drawn))
    slots = np.flatnonzero(drawn > 0)
    row = np.repeat(np.arange(len(rows.reward)), np.diff(rows.indptr))[slots]
    counts = Counts(mdp.n_states, mdp.n_actions, stages=mdp.stages)
    counts.seed = seed
    return counts.add_slots(mdp, slots, row, drawn[slots])
