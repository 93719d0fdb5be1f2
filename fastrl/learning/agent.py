"""What every agent has: frozen settings, a name, and a way to set up its tables."""

import dataclasses
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.kernels.lanes import WIDTHS, LaneArray
from fastrl.learning import tables
from fastrl.learning.loop import Rule
from fastrl.learning.problem import Problem
from fastrl.learning.tables import Model, Pattern, Plan, Sizes, Tables


class Setup(NamedTuple):
    """How an agent's tables start. Values by stage may be one number or (H + 1,)."""

    ceiling: Any  # values are clipped to it
    resting: Any  # the value of a state that is not awake; None wakes every state
    untried: float = np.inf  # an untried row's reward in the model
    width: Any = 0.0  # (H,), what the radius is multiplied by
    own: Any = ()


@dataclass(frozen=True)
class Agent:
    """Settings only: an agent holds no state of any run."""

    kind: ClassVar[str]
    episodic: ClassVar[bool] = True
    imagines: ClassVar[bool] = False  # whether it plans with successors that it never saw

    def __post_init__(self) -> None:
        """Check the settings."""

    def _settle(self, **settings: Any) -> None:
        vars(self).update(settings)

    @property
    def settings(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        fields = sorted(dataclasses.fields(self), key=lambda field: bool(field.kw_only))
        return {f.name: getattr(self, f.name) for f in fields if getattr(self, f.name) != f.default}

    @property
    def name(self) -> str:
        """The command-line form, such as ``ucbvi:scale=0.5``."""
        options = ",".join(f"{key}={_spell(value)}" for key, value in self.settings.items())
        return f"{self.kind}:{options}" if options else self.kind

    @property
    def identity(self) -> str:
        """Equal for two agents only if they behave alike."""
        return self.name

    @property
    def guaranteed(self) -> bool:
        """Whether a high-probability guarantee covers these settings."""
        return False

    @property
    def knows_rewards(self) -> bool:
        return False

    @property
    def reads_state_numbers(self) -> bool:
        """Whether its behaviour depends on states that it has not met, or on their numbering."""
        return self.imagines

    @property
    def tiles(self) -> bool:
        """Whether its ``q`` can take several rows at once."""
        return not self.imagines

    @property
    def widest(self) -> int:
        """The most runs to put side by side."""
        return max(WIDTHS)

    @property
    def effort(self) -> float:
        """Roughly what a backup costs it, beside UCB-VI's."""
        return 1.0

    def staged(self, stationary: bool) -> bool:
        return True

    def rule(self) -> Rule:
        raise NotImplementedError

    def setup(self, problem: Problem, lanes: int) -> Setup:
        raise NotImplementedError

    def extra_floats(self, problem: Problem, slots: int) -> int:
        """What one run holds beyond the common tables."""
        return 0

    def model_pattern(self, problem: Problem, seen: Pattern, tile: int = 1) -> Pattern:
        return tables.tiled(seen, tile, problem.n_states)

    def other_plans(self, t: Tables) -> list[tuple[Plan, Any]]:
        """Any plan in ``t.own``, with its resting value."""
        return []


@dataclass(frozen=True)
class ModelBased(Agent):
    _: KW_ONLY
    known_rewards: bool = False
    pooled: bool | None = None  # by default, counts are pooled over stages if the model allows

    def __post_init__(self) -> None:
        self._settle(
            known_rewards=checks.one_of("known_rewards", self.known_rewards, (False, True)),
            pooled=checks.one_of("pooled", self.pooled, (None, False, True)),
        )

    @property
    def knows_rewards(self) -> bool:
        return self.known_rewards

    def staged(self, stationary: bool) -> bool:
        if self.pooled and not stationary:
            raise ValueError(
                f"{self.name} pools its counts over stages, but this model is stage-dependent; "
                "leave out pooled"
            )
        return not stationary or self.pooled is False


def _spell(value: Any) -> str:
    if callable(value):
        function = getattr(value, "py_func", value)
        return f"{function.__module__}:{function.__name__}"
    return str(value).lower().removesuffix(".0")


def require_agent(agent: Any) -> None:
    if not isinstance(agent, Agent):
        raise TypeError(f"the agent is {agent!r}; pass an instance, such as fastrl.UCBVI()")


def new_tables(
    agent: Agent, problem: Problem, seen: Pattern, planned: Pattern, reachable: Any, lanes: int
) -> tuple[Tables, Setup]:
    """Tables whose states are still to be opened; until then they occupy no physical memory."""
    S, A, H, n_rows = problem.n_states, problem.n_actions, problem.horizon, problem.n_rows
    setup = agent.setup(problem, lanes)
    by_row = LaneArray(n_rows, lanes), LaneArray(n_rows, lanes)
    t = Tables(
        Sizes(S, A, H, S * A * problem.staged, problem.discount),
        tables.new_tally(n_rows, seen, lanes),
        Model(
            planned,
            LaneArray(len(planned.successor), lanes),
            *by_row,
            np.full(H, setup.width, float),
        ),
        tables.new_plan(problem, lanes, setup.ceiling),
        tables.new_memo(problem, lanes),
        reachable,
        np.zeros((H + 1) * lanes + 1, tables.STEP),
        np.zeros(3, np.int64),
        LaneArray(1, lanes),
        LaneArray(1, lanes),
        np.zeros(lanes, np.uint64),
        np.zeros(1),
        np.zeros(max(A, H * lanes) + 1, np.int64),
        setup.own,
    )
    return t, setup


def open_states(
    agent: Agent, t: Tables, setup: Setup, first: int, last: int, available: Any
) -> None:
    """Give states ``first..last`` their starting values; ``available`` is theirs, or None."""
    S, A, H, _, _ = t.sizes
    lanes = t.plan.V.width
    reward = (
        setup.untried
        if available is None
        else np.where(available, setup.untried, -np.inf)[..., None]
    )
    t.model.reward.values.reshape(-1, S, A, lanes)[:, first:last] = reward
    for plan, resting in [(t.plan, setup.resting), *agent.other_plans(t)]:
        if resting is None:
            states = np.arange(first, last, dtype=np.uint64)
            for awake in plan.awake.reshape(-1, tables.words(S)):
                np.bitwise_or.at(awake, states >> 6, 1 << (states & 63))
            plan.stale[0] = True
        else:
            by_stage = np.broadcast_to(resting, H + 1)[:H, None, None]
            plan.V.values.reshape(H + 1, S + 1, lanes)[:H, first:last] = by_stage
