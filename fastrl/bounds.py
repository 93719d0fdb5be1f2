"""Calculators for concentration, simulation and PAC bounds. Logs are natural.

G and C are the sums of discount^t and of t * discount^t over t < horizon; with no horizon the
discount must be below 1. ``r_span`` is the width of the rewards' range. If episodes can terminate,
that range must include 0, and ``n_states`` must count termination as a state.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from fastrl import checks

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
CALCULATORS: dict[str, Callable[..., Any]] = {}


def _check(name: str, value: Any) -> Any:
    if name in ("two_sided", "pooled"):
        return checks.one_of(name, value, (True, False))
    if name in ("n", "k", "d", "t", "n_states", "n_actions", "episodes", "horizon"):
        unset = name == "horizon" and value is None
        return None if unset else checks.whole_number(name, value, int(name != "t"), 1e100)
    if name in ("delta", "discount"):
        return checks.real_number(name, value, 0, 1, strict=name == "delta")
    return checks.real_number(name, value, 0, 1e100)


def _calculator(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Check each argument by its name, which means one thing throughout."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*args: Any, **keywords: Any) -> _Result:
        if args:
            raise TypeError(
                f"{function.__name__} takes keywords only: {', '.join(signature.parameters)}"
            )
        given = signature.bind(**keywords).arguments
        return function(**{name: _check(name, value) for name, value in given.items()})  # type: ignore[call-arg]

    CALCULATORS[function.__name__] = checked
    return checked


def _sums(horizon: int | None, discount: float) -> tuple[float, float]:
    """G and C, by doubling: their closed forms cancel badly as the discount nears 1."""
    if horizon is None:
        if discount == 1:
            raise ValueError("the bound needs a horizon or a discount below 1; give one or both")
        return 1 / (1 - discount), discount / (1 - discount) ** 2
    G, C, steps = 0.0, 0.0, 0
    for bit in f"{horizon:b}":
        G, C, steps = G * (1 + discount**steps), C + discount**steps * (C + steps * G), 2 * steps
        if bit == "1":
            G, C, steps = G + discount**steps, C + steps * discount**steps, steps + 1
    return G, C


def _samples(radius_at_one: float, eps: float) -> int:
    ratio = radius_at_one / checks.real_number("eps", eps, 1e-50, strict=True)
    return max(1, math.ceil(checks.real_number("the number of samples", ratio * ratio)))


@_calculator
def effective_horizon(*, discount: float, eps: float, r_max: float = 1) -> int:
    """The steps after which rewards of size ``r_max`` add at most ``eps``.

    It is ceil(log(r_max / (eps * (1 - discount))) / (1 - discount)), or 0 if that is negative.
    """
    gap = 1 - checks.real_number("discount", discount, most=1, strict=True)
    tail = r_max / (checks.real_number("eps", eps, 1e-50, strict=True) * gap)
    return math.ceil(math.log(tail) / gap) if tail > 1 else 0


@_calculator
def hoeffding_radius(
    *, n: int, delta: float, k: int = 1, width: float = 1, two_sided: bool = True
) -> float:
    """How far each of ``k`` means of ``n`` samples may err, with probability 1 - ``delta``.

    It is width * sqrt(log(c * k / delta) / (2 * n)), with c = 2, or 1 if one-sided.
    """
    return width * math.sqrt((math.log((1 + two_sided) * k) - math.log(delta)) / (2 * n))


@_calculator
def hoeffding_samples(
    *, eps: float, delta: float, k: int = 1, width: float = 1, two_sided: bool = True
) -> int:
    """The samples that bring ``hoeffding_radius`` down to ``eps``."""
    return _samples(hoeffding_radius(n=1, delta=delta, k=k, width=width, two_sided=two_sided), eps)


@_calculator
def l1_radius(*, n: int, d: int, delta: float, k: int = 1) -> float:
    """How far each of ``k`` distributions on ``d`` outcomes may err in L1, from ``n`` samples.

    It is sqrt(2 * (d * log(2) + log(k / delta)) / n).
    """
    return math.sqrt(2 * (d * math.log(2) + math.log(k) - math.log(delta)) / n)


@_calculator
def l1_samples(*, eps: float, d: int, delta: float, k: int = 1) -> int:
    """The samples that bring ``l1_radius`` down to ``eps``."""
    return _samples(l1_radius(n=1, d=d, delta=delta, k=k), eps)


@_calculator
def reward_error_value_bound(
    *, eps: float, horizon: int | None = None, discount: float = 1
) -> float:
    """How far any policy's value moves if each reward moves by ``eps``: eps * G."""
    return eps * _sums(horizon, discount)[0]


@_calculator
def reward_error_policy_loss(
    *, eps: float, horizon: int | None = None, discount: float = 1
) -> float:
    """What planning with rewards wrong by ``eps`` can lose: 2 * eps * G."""
    return 2 * reward_error_value_bound(eps=eps, horizon=horizon, discount=discount)


@_calculator
def marginal_drift(*, eps: float, t: int) -> float:
    """The L1 gap between state distributions after ``t`` steps on rows ``eps`` apart."""
    return min(2.0, eps * t)


@_calculator
def simulation_lemma(
    *,
    eps_r: float,
    eps_p: float,
    horizon: int | None = None,
    discount: float = 1,
    r_span: float = 1,
) -> float:
    """How far any policy's value differs between two models: eps_r * G + eps_p * r_span * C / 2."""
    G, C = _sums(horizon, discount)
    return eps_r * G + eps_p * r_span * C / 2


@_calculator
def extended_simulation_lemma(
    *,
    eps_r: float,
    eps_p: float,
    horizon: int | None = None,
    discount: float = 1,
    r_span: float = 1,
) -> float:
    """What one model's optimal policy can lose in the other: twice ``simulation_lemma``."""
    return 2 * simulation_lemma(
        eps_r=eps_r, eps_p=eps_p, horizon=horizon, discount=discount, r_span=r_span
    )


@_calculator
def pac_model_error(
    *, n: int, n_states: int, n_actions: int, delta: float, r_span: float = 1
) -> tuple[float, float]:
    """``eps_r, eps_p`` of a stationary model estimated from ``n`` samples of every pair."""
    pairs = n_states * n_actions
    return (
        hoeffding_radius(n=n, delta=delta / 2, k=pairs, width=r_span),
        l1_radius(n=n, d=n_states, delta=delta / 2, k=pairs),
    )


@_calculator
def pac_policy_loss(
    *,
    n: int,
    n_states: int,
    n_actions: int,
    delta: float,
    r_span: float = 1,
    horizon: int | None = None,
    discount: float = 1,
) -> float:
    """What planning on ``n`` samples of every pair can lose, with probability 1 - ``delta``."""
    eps_r, eps_p = pac_model_error(
        n=n, n_states=n_states, n_actions=n_actions, delta=delta, r_span=r_span
    )
    return extended_simulation_lemma(
        eps_r=eps_r, eps_p=eps_p, horizon=horizon, discount=discount, r_span=r_span
    )


@_calculator
def pac_sample_complexity(
    *,
    eps: float,
    n_states: int,
    n_actions: int,
    delta: float,
    r_span: float = 1,
    horizon: int | None = None,
    discount: float = 1,
) -> int:
    """The samples of every pair that bring ``pac_policy_loss`` down to ``eps``."""
    loss = pac_policy_loss(
        n=1,
        n_states=n_states,
        n_actions=n_actions,
        delta=delta,
        r_span=r_span,
        horizon=horizon,
        discount=discount,
    )
    return _samples(loss, eps)


@_calculator
def ucbvi_regret_bound(
    *,
    n_states: int,
    n_actions: int,
    horizon: int,
    episodes: int,
    delta: float,
    value_range: float = 1,
    pooled: bool = True,
) -> float:
    """UCB-VI's regret with the hoeffding or classic bonus, with probability 1 - 3 * ``delta``.

    With L = log(2 S A H^2 T / delta), and kappa = 1 if pooled or else H, it is ``value_range``
    times min(T, H S A + 8 sqrt((S + L) S A H T kappa) + sqrt(H T log(1 / delta) / 2)).
    """
    S, A, H, T = n_states, n_actions, checks.whole_number("horizon", horizon), episodes
    L = math.log(2 * S * A * H * H * T) - math.log(delta)
    learning = 8 * math.sqrt((S + L) * S * A * H * T * (1 if pooled else H))
    return value_range * float(
        min(T, H * S * A + learning + math.sqrt(-H * T * math.log(delta) / 2))
    )
