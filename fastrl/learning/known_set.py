"""The rule that R-MAX and E3 share: a pair is known at m samples, and its estimate then freezes."""

from dataclasses import dataclass

from fastrl import checks
from fastrl.kernels.jit import Compiled, inline
from fastrl.kernels.lanes import splat
from fastrl.learning.agent import ModelBased
from fastrl.learning.parts import count, estimate, put
from fastrl.learning.tables import STEPS, Tables


@dataclass(frozen=True)
class KnownSet(ModelBased):
    m: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(m=checks.whole_number("m", self.m, 1, 2**53))


@inline
def absorb_known(on_known: Compiled, t: Tables) -> None:
    """Count every step. An unknown row's reward stays inf; ``on_known`` hears when one changes."""
    tally, m = t.tally, t.own.m
    for i in range(t.clock[STEPS]):
        step = t.trail[i]
        if count(tally, step.row, step.slot, step.lane, step.reward) == m:
            lanes = tally.visits[step.row] == m
            estimate(tally, t.model, step.row, lanes, splat(tally.counts, 1 / m))
            put(t.model.reward, step.row, lanes, tally.mean[step.row])
            on_known(t, step.stage, step.state)
