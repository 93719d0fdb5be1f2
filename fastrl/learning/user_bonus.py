"""A user's own bonus for UCB-VI: a plain function of one context, compiled into the loop."""

import inspect
import math
import types
from collections import namedtuple
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numba
import numpy as np

from fastrl.fingerprint import fingerprint
from fastrl.kernels.jit import Compiled, inline
from fastrl.kernels.lanes import LaneArray, Lanes, Span, first_of, maximum, sqrt, where
from fastrl.kernels.machine import signed
from fastrl.learning.parts import estimate, moments, put, tabled_q
from fastrl.learning.problem import Problem
from fastrl.learning.tables import Tables


class Context(NamedTuple):
    """What a bonus is given. It is called only for pairs that have been tried."""

    n: float  # the pair's visits
    state: int
    action: int
    stage: int
    width: float  # W_h, the range of the backup's target
    n_states: int
    n_actions: int
    horizon: int
    delta: float
    episode: int  # the episode being planned, counted from 1
    sigma: float  # the standard deviation of the next value, plus that of the rewards


# A bonus that compiles on this changes only when its count does, and is kept in a table.
_SteadyContext = cast(Any, namedtuple("_SteadyContext", Context._fields[:-2]))
_EXAMPLE = Context(1.0, 0, 0, 0, 1.0, 1, 1, 1, 0.05, 1, 0.0)


class _State(NamedTuple):
    schedule: Any
    scale: float
    delta: float
    bonus: LaneArray  # by stage and pair if steady, or else two vectors of scratch
    noise: LaneArray  # by row: the rewards' standard deviation
    episode: LaneArray  # the episode for which each lane last planned
    fault: np.ndarray  # the first bad bonus: n, state, action, stage, value


class _Compiled(NamedTuple):
    q: Compiled
    refresh: Compiled
    steady: bool


_compiled: dict[str, _Compiled] = {}


def require_function(bonus: Any) -> None:
    if not isinstance(getattr(bonus, "py_func", bonus), types.FunctionType):
        raise TypeError(f"bonus is {bonus!r}; pass a name, or a plain function of one context")


def compiled(bonus: Callable[[Any], float]) -> _Compiled:
    # Numba freezes the globals that a function reads, so a changed one must compile again.
    key = fingerprint(bonus)
    if key not in _compiled:
        function, steady = _compile(getattr(bonus, "py_func", bonus))
        _compiled[key] = _Compiled(*(_steady_rule if steady else _moving_rule)(function), steady)
    return _compiled[key]


def _compile(bonus: Any) -> tuple[Compiled, bool]:
    for context in (_SteadyContext(*_EXAMPLE[:-2]), _EXAMPLE):
        function = numba.njit(error_model="numpy", boundscheck=True, forceinline=True)(bonus)
        try:
            inspect.signature(bonus).bind(context)
            _, *others = inspect.signature(bonus).parameters.values()
            omitted = (numba.types.Omitted(parameter.default) for parameter in others)
            function.compile((numba.typeof(context), *omitted))
        except Exception as error:  # Numba's refusals share no base class
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            reason = next((line for line in lines if not line.startswith("Failed in")), "")
            continue
        returned = function.nopython_signatures[0].return_type
        if isinstance(returned, numba.types.Integer | numba.types.Float):
            return function, context is not _EXAMPLE
        reason = f"it returns {returned}, not a number"
    raise TypeError(
        f"the bonus {bonus.__name__} cannot be compiled: {reason}. Write it with arithmetic, math "
        "and NumPy (and helpers marked @numba.njit), as a function of one context with the fields "
        + ", ".join(Context._fields)
    )


def new_state(
    bonus: Any, scale: float, delta: float, problem: Problem, lanes: int, schedule: Any
) -> _State:
    table = LaneArray(problem.n_estimates if compiled(bonus).steady else 2, lanes)
    noise, episode = LaneArray(problem.n_rows, lanes), LaneArray(1, lanes, 1.0)
    return _State(schedule, scale, delta, table, noise, episode, np.zeros(5))


def raise_any_fault(t: Tables) -> None:
    if isinstance(t.own, _State) and t.own.fault[0]:
        n, state, action, stage, value = t.own.fault
        raise ValueError(
            f"the bonus returned {value} at stage {stage:.0f}, state {state:.0f}, action "
            f"{action:.0f} with n={n:.0f}; it must return a number, or inf for the ceiling"
        )


@inline
def _checked(own: _State, context: Any, bonus: float) -> float:
    if bonus >= -1e200:
        return own.scale * min(bonus, 1e200)
    if not own.fault[0]:
        own.fault[0], own.fault[1], own.fault[2] = context.n, context.state, context.action
        own.fault[3], own.fault[4] = context.stage, bonus
    return 0.0


@inline
def _refresh_counts(t: Tables, row: int, lanes: Lanes) -> None:
    """Here the model's radius holds the visits that it was estimated from."""
    n = t.tally.visits[row]
    share = 1.0 / maximum(n, 1.0)
    estimate(t.tally, t.model, row, lanes, share)
    put(t.model.reward, row, lanes, where(n > 0.0, t.tally.mean[row], math.inf))
    put(t.model.radius, row, lanes, n)
    put(t.own.noise, row, lanes, sqrt(t.tally.squares[row] * share))
    put(t.own.episode, 0, lanes, t.episode[0] + 1.0)


def _steady_rule(bonus: Compiled) -> tuple[Compiled, Compiled]:
    @inline
    def refresh(t: Tables, row: int, lanes: Lanes) -> None:
        S, A, H, stage_rows, _ = t.sizes
        (stage, pair), before = divmod(row, S * A), t.model.radius[row]
        state, action = divmod(pair, A)
        _refresh_counts(t, row, lanes)
        t.own.noise[row] = before
        for lane in range(t.keys.size):
            n = t.model.radius[row, lane]
            if n > t.own.noise[row, lane]:
                for h in range(stage, stage + 1 if stage_rows else H):
                    c = _SteadyContext(n, state, action, h, t.model.width[h], S, A, H, t.own.delta)
                    t.own.bonus[h * S * A + pair, lane] = _checked(t.own, c, bonus(c))

    return tabled_q, refresh


def _moving_rule(bonus: Compiled) -> tuple[Compiled, Compiled]:
    @inline
    def q(t: Tables, h: int, rows: Span) -> Lanes:
        S, A, H, stage_rows, _ = t.sizes
        own, row, (mean, deviation) = t.own, signed(first_of(rows)), moments(t, h, rows)
        state, action = divmod(row - h * stage_rows, A)
        own.bonus[0], own.bonus[1] = 0.0, deviation + own.noise[row]
        for lane in range(t.keys.size):
            n = t.model.radius[row, lane]
            if n > 0:
                episode, sigma, width = (
                    int(own.episode[0, lane]),
                    own.bonus[1, lane],
                    t.model.width[h],
                )
                c = Context(n, state, action, h, width, S, A, H, own.delta, episode, sigma)
                own.bonus[0, lane] = _checked(own, c, bonus(c))
        return mean + t.model.reward[row] + own.bonus[0]

    return q, _refresh_counts
