"""Driving the backup kernels over a table of values."""

import numpy as np

from fastrl.kernels import backup
from fastrl.kernels.jit import Compiled
from fastrl.kernels.rows import EPSILON, Rows
from fastrl.kernels.team import over_stages, piece_count
from fastrl.planning.chains import induced

_CACHED_WORK = 50_000
_WORTH_PACKING = 24  # sweeps


def backup_rounding(longest_row: int) -> float:
    """A bound on one backup's rounding error, relative to the largest value that it meets."""
    return (6 + longest_row / 4) * EPSILON


class Sweeps:
    """Backups from ``stage`` downward, over a table ``V`` that is indexed modulo its length."""

    def __init__(self, rows: Rows, length: int, stage: int, threads: int | None) -> None:
        self.rows, self.stage, self.threads = rows, stage, threads
        self.V = np.zeros((length, rows.n_states + 1))
        self.work = len(rows.successor) // rows.stages + 4 * rows.n_states
        self.pieces = piece_count(rows.n_states, self.work, threads)
        self.changes = np.zeros((2, self.pieces, 3))
        self.lead = np.empty(rows.n_states)
        self.forget_leads()

    def values(self, ago: int = 0) -> np.ndarray:
        return self.V[(self.stage + ago) % len(self.V)]

    def forget_leads(self) -> None:
        """Back up every action next time. Call this after any change to V but ``improve``."""
        self.lead.fill(-np.inf)
        self.changes.fill(0)

    def last_change(self) -> tuple[float, float]:
        """The least and greatest move of any value in the last ``improve``."""
        lowest, highest, _ = zip(*self.changes[self.stage % 2].tolist(), strict=True)
        return min(lowest), max(highest)

    def improve(self, count: int, policy: np.ndarray, bonus: backup.Bonus | None = None) -> None:
        args = self.rows, bonus, self.V, policy, self.lead, self.changes
        self._run(backup.improve, args, count, self.pieces, self.work)

    def follow(self, count: int, policy: backup.Policy) -> None:
        rows, (actions, shares), work = self.rows, policy, self.work
        if actions.size:
            work = work // rows.n_actions + rows.n_states
            if (
                len(actions) == 1
                and rows.n_actions > 1
                and count > _WORTH_PACKING
                and self.work > _CACHED_WORK
            ):
                # Packed together, the policy's rows take a fraction of the cache.
                rows, actions = induced(rows, policy), actions[:0]
        args = rows, actions if actions.size else None, shares if shares.size else None, self.V
        self._run(backup.follow, args, count, piece_count(rows.n_states, work, self.threads), work)
        self.forget_leads()

    def _run(self, function: Compiled, args: tuple, count: int, pieces: int, work: int) -> None:
        stages = range(self.stage - 1, self.stage - 1 - count, -1)
        over_stages(function, args, stages, self.rows.n_states, pieces, work, self.threads)
        self.stage -= count
