"""R-MAX (Brafman and Tennenholtz, 2002): a pair is worth the most that it could be until known."""

from dataclasses import dataclass
from typing import NamedTuple

from fastrl.kernels.jit import inline
from fastrl.learning.agent import Setup
from fastrl.learning.known_set import KnownSet, absorb_known
from fastrl.learning.loop import Rule
from fastrl.learning.parts import plain_q, wake
from fastrl.learning.problem import Problem
from fastrl.learning.tables import Tables


@dataclass(frozen=True)
class RMax(KnownSet):
    """Q = min(v_max, r + discount * P @ V) once a pair has ``m`` samples, and v_max before."""

    kind = "rmax"

    def rule(self) -> Rule:
        return Rule(plain_q, _on_known, absorb=absorb_known)

    def setup(self, problem: Problem, lanes: int) -> Setup:
        return Setup(problem.v_max, problem.v_max, own=_Threshold(float(self.m)))


class _Threshold(NamedTuple):
    m: float


@inline
def _on_known(t: Tables, h: int, state: int) -> None:
    wake(t, t.plan, h, state, False)
