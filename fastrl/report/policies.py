"""A policy as a table, in the user's own labels."""

import os

import numpy as np

from fastrl.files import write_csv
from fastrl.model.task import Names


def write_policy(path: str | os.PathLike, names: Names, policy: np.ndarray, V: np.ndarray) -> None:
    """A row for each state (and stage, if ``policy`` is (H, S)); action -1 is left blank."""
    states = names.state_labels or range(names.n_states)
    actions = [*(names.action_labels or range(names.n_actions)), None]
    staged = policy.ndim == 2
    rows = (
        (stage, state, actions[action], value)[not staged :]
        for stage, (chosen, values) in enumerate(
            zip(np.atleast_2d(policy), np.atleast_2d(V), strict=False)
        )
        for state, action, value in zip(states, chosen.tolist(), values.tolist(), strict=True)
    )
    write_csv(path, ("stage", "state", "action", "value")[not staged :], rows)
