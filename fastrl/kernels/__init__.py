"""Compiled parts: arrays in, arrays out.

The names below are stable, and work on ``mdp.arrays`` from Python or inside ``@numba.njit``. The
submodules are private, and trust their arguments.
"""

from fastrl.kernels.toolkit import (
    back_up,
    draw_start,
    draw_step,
    greedy_action,
    new_tally,
    sizes,
    update_counts,
    visits,
)

__all__ = [
    "back_up",
    "draw_start",
    "draw_step",
    "greedy_action",
    "new_tally",
    "sizes",
    "update_counts",
    "visits",
]
