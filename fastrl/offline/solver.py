"""From a log to a policy, its estimate and its bound."""

import math
import unicodedata
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.model import Transitions
from fastrl.offline import values
from fastrl.offline.coverage import contradicts_bounds, measure_coverage
from fastrl.offline.empirical import Empirical
from fastrl.offline.log import Log
from fastrl.offline.lower_bound import lower_bound
from fastrl.offline.problem import Problem, read_problem
from fastrl.offline.solution import OfflineSolution

_FEW_FIRST_STATES = 100


def solve_offline(
    log: Log | Transitions,
    *,
    pessimism: float = 0.1,
    holdout: bool = True,
    delta: float = 0.05,
    reward_bounds: Any = None,
    return_bounds: Any = None,
    dead_ends: str | None = None,
    **task: Any,
) -> OfflineSolution:
    """Pessimistic value iteration over the actions logged in each state.

    Each backup loses ``pessimism`` times Hoeffding's radius. One half of the log chooses the
    policy and the other gives ``value`` and ``lower_bound``; ``holdout=False`` uses all of it for
    both. The bound needs ``reward_bounds`` or ``return_bounds``, since a log need not show the
    worst reward. ``dead_ends`` is "worst" or "end", as in ``Counts.to_mdp``.
    """
    pessimism = checks.real_number("pessimism", pessimism, 0, 1e6)
    delta = checks.real_number("delta", delta, 0, 1, strict=True)
    checks.one_of("holdout", holdout, (True, False))
    log = Log.from_transitions(log) if isinstance(log, Transitions) else log
    if not isinstance(log, Log):
        raise TypeError(
            f"expected a Log or Transitions, not a {type(log).__name__}; read a file or a data "
            "frame with read_log"
        )
    problem = read_problem(log, reward_bounds, return_bounds, dead_ends, task)
    if pessimism and not np.isfinite(problem.v_max[0] - problem.v_min[0]):
        raise ValueError(
            "with a discount of 1 and no horizon, pessimism needs return_bounds "
            "(--return-bounds); give them, or a horizon, or set pessimism to 0"
        )
    chooser, judge = log.halves if holdout else (log.counts, log.counts)
    if not (chooser.total and judge.total):
        raise ValueError(
            "the log has too few episodes to hold half of them out; pass holdout=False "
            "(--no-holdout), or log more"
        )
    choosing, visits = Empirical.of(chooser), log.counts.visits
    judging = Empirical.of(judge) if holdout else choosing
    level = math.log(visits.size * (problem.task.horizon or 1) / delta)
    chosen = values.choose(problem, choosing, pessimism, level)

    # A state that only the judging half acted in takes its most logged action. The bound does not
    # count on that choice, so it stays independent of the data that test it.
    offered = visits * problem.allowed
    usual = np.where(offered.any(axis=1), offered.argmax(axis=1), -1)
    policy = np.where(chosen < 0, usual, chosen).astype(np.int32)
    model = judging.filled_from(choosing) if holdout else judging
    V = values.estimate(problem, model, policy)[:, :-1]

    bound, vacuous = None, False
    too_narrow = return_bounds is not None and contradicts_bounds(problem, model, policy)
    if problem.bounded and not too_narrow:
        bound = lower_bound(problem, judging, judge.first_states, chosen, delta, holdout)
        vacuous = bool(np.isclose(bound, problem.v_min[0], 1e-12, 0) or bound < problem.v_min[0])
    stages = 0 if problem.task.horizon is None else slice(None)
    return OfflineSolution(
        policy[stages],
        float(problem.task.start @ V[0]),
        V[stages],
        bound,
        vacuous,
        delta,
        holdout,
        measure_coverage(problem, model, policy, visits),
        problem.task.names,
        _notes(log, problem, too_narrow),
    )


def _notes(log: Log, problem: Problem, too_narrow: bool) -> tuple[str, ...]:
    notes = []
    if too_narrow:
        notes.append(
            "the policy's logged rewards add up to a return outside return_bounds, so the estimate "
            "is clipped and there is no lower bound; widen them, or pass the range of a "
            "single reward as reward_bounds (--reward-bounds)"
        )
    if log.rows_without_successor:
        notes.append(
            f"{log.rows_without_successor:,} last rows have no successor, so they and their "
            "rewards are not used; if episodes end there, read the log with last_rows='end' "
            "(--last-rows end)"
        )
    if not problem.start_known and (n := log.counts.first_states.sum()) < _FEW_FIRST_STATES:
        notes.append(f"the start is estimated from {n} of the rows; if you know it, pass start")
    for labels in (log.names.state_labels, log.names.action_labels):
        if twins := _look_alikes(labels or ()):
            notes.append(f"the labels {twins[0]!r} and {twins[1]!r} are counted as different")
    return tuple(notes)


def _look_alikes(labels: tuple[Any, ...]) -> tuple[str, str] | None:
    """Two labels that may be one, typed twice: they differ in case, width or a last full stop."""
    seen: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str):
            plain = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
            if seen.setdefault(plain, label) != label:
                return seen[plain], label
    return None
