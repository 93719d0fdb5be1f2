"""Ready-made models. Each takes the task's keywords; the horizon is 20 unless they fix the task."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.kernels.generating import garnet_rows
from fastrl.kernels.threads import over_range
from fastrl.model import MDP
from fastrl.model.outcomes import Outcomes, require_size
from fastrl.model.task import overriding, read_terminal

DEFAULT_HORIZON = 20


def _model(
    next_state: Any,
    probability: Any,
    reward: Any,
    terminated: Any,
    task: dict[str, Any],
    **defaults: Any,
) -> MDP:
    """From arrays that broadcast to (S, A, outcomes); a reward (S, A, 1) is the whole row's."""
    parts = np.broadcast_arrays(next_state, probability, reward, terminated)
    S, A, width = parts[0].shape
    per_row = np.shape(reward)[-1] == 1
    outcomes = Outcomes(
        S,
        A,
        None,
        np.arange(S * A + 1) * width,
        parts[0].ravel(),
        parts[1].astype(np.float64, copy=False).ravel(),
        parts[3].ravel() if np.any(terminated) else None,
        parts[2][..., 0].astype(np.float64).ravel(),
        None if per_row else parts[2].astype(np.float64).ravel(),
    )
    return MDP.from_outcomes(outcomes, **overriding({"horizon": DEFAULT_HORIZON, **defaults}, task))


def _generator(seed: Any) -> np.random.Generator:
    return np.random.default_rng(checks.whole_seed(seed))


def river_swim(states: int = 6, **task: Any) -> MDP:
    """A chain with a small reward downstream (action 0) and a large one upstream (action 1)."""
    S = checks.whole_number("states", states, 2)
    require_size(S, 2, None, 6 * S)
    next_state = (np.arange(S)[:, None, None] + [-1, 0, 1]).clip(0, S - 1)
    probability = np.tile([[1.0, 0, 0], [0.05, 0.6, 0.35]], (S, 1, 1))
    probability[0, 1], probability[-1, 1] = (0, 0.4, 0.6), (0.4, 0.6, 0)
    reward = np.zeros((S, 2, 1))
    reward[0, 0], reward[-1, 1] = 0.005, 1
    return _model(next_state, probability, reward, False, task)


def combination_lock(horizon: int, actions: int = 2, seed: int = 0, **task: Any) -> MDP:
    """One secret action a state advances, and the last pays 1. Any other ends the episode."""
    H, A = checks.whole_number("horizon", horizon), checks.whole_number("actions", actions)
    require_size(H, A, None, H * A)
    state = np.arange(H)[:, None, None]
    right = np.arange(A)[:, None] == _generator(seed).integers(A, size=(H, 1, 1))
    advances = right & (state < H - 1)
    return _model(state + advances, 1.0, right & ~advances, ~advances, {"horizon": H, **task})


def deep_sea(size: int, seed: int = 0, **task: Any) -> MDP:
    """A square descended row by row. Going right costs a little, and pays 1 at the far corner."""
    N = checks.whole_number("size", size)
    require_size(N * N, 2, None, 2 * N * N)
    row, column = np.divmod(np.arange(N * N)[:, None, None], N)
    right = np.arange(2)[:, None] == _generator(seed).integers(2, size=(N * N, 1, 1))
    next_state = np.minimum(row + 1, N - 1) * N + (column + 2 * right - 1).clip(0, N - 1)
    reward = right * (((row == N - 1) & (column == N - 1)) - 0.01 / N)
    return _model(next_state, 1.0, reward, row == N - 1, {"horizon": N, **task})


def garnet(states: int, actions: int = 4, branching: int = 5, seed: int = 0, **task: Any) -> MDP:
    """Each pair has ``branching`` distinct random successors (or all, if there are fewer states).

    Rewards are uniform on [0, 1], and so is the start over the states.
    """
    S, A = checks.whole_number("states", states), checks.whole_number("actions", actions)
    b, seed = min(checks.whole_number("branching", branching), S), checks.whole_seed(seed)
    require_size(S, A, None, 2 * S * A * b)  # the draws take room too
    drawn = np.empty((S * A, b), np.uint32), np.empty((S * A, b)), np.empty(S * A)

    def draw(first: int, last: int) -> None:
        garnet_rows(seed, np.zeros(S, bool), *drawn, first, last)
        drawn[0][first:last].sort()

    over_range(draw, (), S * A, 10 * S * A * b)
    next_state, probability, reward = (part.reshape(S, A, -1) for part in drawn)
    return _model(next_state, probability, reward, False, task, start=np.full(S, 1 / S))


def gridworld(layout: Any, slip: float = 0.0, **task: Any) -> MDP:
    """Moves left, down, right and up; each slips to either side with probability ``slip / 2``.

    A side length gives an open square, crossed corner to corner at -1 a step. A map has rows
    split by ``/`` or new lines: ``S`` start, ``.`` or ``F`` floor, ``#`` wall, ``H`` hole, and
    ``G`` goal, which pays 1. The state is ``row * width + column``.
    """
    slip, is_map = checks.real_number("slip", slip, 0, 1), isinstance(layout, str | list | tuple)
    if is_map:
        cells = _read_map(layout)
    else:
        side = checks.whole_number("layout", layout, 2)
        require_size(side * side, 4, None, 12 * side * side)
        cells = np.full((side, side), ".")
        cells[0, 0], cells[-1, -1] = "S", "G"
    (height, width), cells = cells.shape, cells.ravel()
    state = np.arange(cells.size)[:, None]
    y, x = np.divmod(state, width)
    target = (y + [0, 1, 0, -1]).clip(0, height - 1) * width + (x + [-1, 0, 1, 0]).clip(
        0, width - 1
    )
    target = np.where(cells[target] == "#", state, target)
    next_state = target[:, (np.arange(4)[:, None] + np.array([0, 1, 3])) % 4]
    reward = (cells == "G")[next_state] if is_map else np.full((1, 1, 1), -1.0)
    own, starts = np.isin(cells, ["G", "H", "#"]), cells == "S"
    probability = [1 - slip, slip / 2, slip / 2]
    mdp = _model(
        next_state,
        probability,
        reward,
        False,
        {**task, "terminal": own},
        start=starts / starts.sum(),
    )
    if task.get("terminal") is None:
        return mdp
    return mdp.replace(terminal=own | read_terminal(task["terminal"], mdp.task.names))


def _read_map(layout: Any) -> np.ndarray:
    lines = layout.replace("/", " ").split() if isinstance(layout, str) else list(layout)
    for number, line in enumerate(lines):
        if unknown := set(line) - set("S.F#HG"):
            raise ValueError(f"row {number} of the map holds {min(unknown)!r}; use S . F # H G")
        if len(line) != len(lines[0]):
            raise ValueError(
                f"row {number} of the map has {len(line)} cells; give each {len(lines[0])}"
            )
    if not any("S" in line for line in lines):
        raise ValueError("the map has no start; mark a cell S")
    return np.array([list(line) for line in lines])


def bandit(means: Any, **task: Any) -> MDP:
    """Bernoulli arms: one state and one step."""
    means = np.atleast_1d(checks.real_array("means", means))
    if means.ndim != 1:
        raise ValueError(f"means has shape {means.shape}; pass one mean for each arm")
    return contextual_bandit(means[None], **task)


def contextual_bandit(means: Any, **task: Any) -> MDP:
    """Bernoulli arms with ``means`` (contexts, arms); ``start`` draws the context, uniformly by
    default. Over a longer horizon the context stays the same."""
    means = checks.real_array("means", means)
    if means.ndim != 2 or not means.size:
        raise ValueError(f"means has shape {means.shape}; pass (contexts, arms)")
    for context, arm in np.argwhere(~((means >= 0) & (means <= 1)))[:1]:
        found = f"state {context}, action {arm} has mean {means[context, arm]}"
        raise ValueError(f"{found}; a Bernoulli arm's mean lies between 0 and 1")
    S, probability = len(means), np.stack([1 - means, means], axis=-1)
    context = np.arange(S)[:, None, None]
    return _model(
        context, probability, [0, 1], False, {"horizon": 1, **task}, start=np.full(S, 1 / S)
    )


BUILT_IN: dict[str, Callable[..., MDP]] = {
    make.__name__.replace("_", "-"): make
    for make in (
        river_swim,
        combination_lock,
        deep_sea,
        garnet,
        gridworld,
        bandit,
        contextual_bandit,
    )
}
