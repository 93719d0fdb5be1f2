"""Bounds on returns where there is no model to read them from."""

from typing import Any

import numpy as np

from fastrl import checks


def derived_bounds(
    horizon: int,
    discount: float,
    reward_bounds: tuple[float, float],
    terminates: bool,
    declared: Any = None,
) -> tuple[np.ndarray, np.ndarray]:
    """``v_min, v_max``, each (H + 1,), from the rewards' range, cut to any ``declared`` pair."""
    floor, ceiling = _declared(declared, horizon)
    low, high = [0.0], [0.0]
    for h in reversed(range(horizon)):
        lo, hi = (min(low[-1], 0), max(high[-1], 0)) if terminates else (low[-1], high[-1])
        low.append(max(floor[h], reward_bounds[0] + discount * lo))
        high.append(min(ceiling[h], reward_bounds[1] + discount * hi))
        if low[-1] > high[-1]:
            raise ValueError(
                f"no return from stage {h} fits both return_bounds and rewards from "
                f"{reward_bounds[0]:g} to {reward_bounds[1]:g}; return_bounds must cover the "
                "return from every stage, the last included"
            )
    return np.array(low[::-1]), np.array(high[::-1])


def _declared(declared: Any, horizon: int) -> list[list[float]]:
    if declared is None:
        return [[-np.inf] * horizon, [np.inf] * horizon]
    pair = checks.real_array("return_bounds", declared)
    if pair.shape == (2, horizon + 1) and (pair[0] <= pair[1]).all():
        return pair.tolist()
    return [[bound] * horizon for bound in checks.interval("return_bounds", declared)]


def target_widths(
    v_min: np.ndarray, v_max: np.ndarray, discount: float, terminates: bool, known_rewards: bool
) -> np.ndarray:
    """W_h, (H,): the range of ``discount * V[h + 1]``, with the reward if that is unknown."""
    low, high = (np.minimum(v_min, 0), np.maximum(v_max, 0)) if terminates else (v_min, v_max)
    width = discount * (high - low)[1:]
    return width if known_rewards else np.maximum(width, (v_max - v_min)[:-1])
