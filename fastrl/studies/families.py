"""Families: functions that build a model of a requested size."""

import functools
import inspect
import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from fastrl import envs
from fastrl.model import MDP
from fastrl.studies.records import Request

_REQUIRED_DEFAULTS = {"actions": 4, "horizon": envs.DEFAULT_HORIZON}
_building = threading.Lock()  # a user's family may seed a global generator


class _Sizing(NamedTuple):
    keyword: str  # the built-in's own name for its size
    square: bool  # whether that is the side of a square of states
    states: tuple[int, ...]  # by default


_GARNET_STATES = (16, 32, 64, 128, 256, 512)
# Past these sizes, the horizon cuts a river or a grid short and regret falls again.
_SIZINGS = {
    "garnet": _Sizing("states", False, _GARNET_STATES),
    "river-swim": _Sizing("states", False, (3, 4, 5, 6)),
    "combination-lock": _Sizing("horizon", False, (4, 8, 16, 32, 64)),
    "deep-sea": _Sizing("size", True, (16, 36, 64, 144, 256)),
    "gridworld": _Sizing("layout", True, (4, 9, 16, 25, 36)),
}


class Family(NamedTuple):
    name: str
    function: Callable[..., MDP]
    options: dict[str, Any]
    sizing: _Sizing | None = None  # None for a user's function

    @property
    def default_states(self) -> tuple[int, ...]:
        return self.sizing.states if self.sizing else _GARNET_STATES

    def keywords(self, request: Request) -> dict[str, Any]:
        """The function's arguments. A request that it cannot honour is refused."""
        parameters = inspect.signature(self.function).parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        if self.sizing is None:
            taken = set(Request._fields if takes_any else parameters)
            keywords = {"states": request.states} | {
                name: value
                for name, value in _REQUIRED_DEFAULTS.items()
                if name in parameters and parameters[name].default is inspect.Parameter.empty
            }
        else:
            taken = {*parameters, "horizon"} - {self.sizing.keyword, *self.options}
            size = round(math.sqrt(request.states)) if self.sizing.square else request.states
            keywords = {**self.options, self.sizing.keyword: size}
        for name in ("actions", "horizon"):
            if (value := getattr(request, name)) is not None:
                if name not in taken:
                    raise ValueError(f"the family {self.name} fixes its own {name}; leave it out")
                keywords[name] = value
        return keywords | ({"seed": request.seed} if "seed" in taken else {})

    def build(self, request: Request) -> MDP:
        keywords = self.keywords(request)
        try:
            with _building:
                mdp = self.function(**keywords)
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(
                f"the family {self.name} failed at {request}: {type(error).__name__}: {error}"
            ) from error
        if not isinstance(mdp, MDP):
            raise TypeError(
                f"the family {self.name} returned a {type(mdp).__name__} at {request}; "
                "it must return an MDP"
            )
        return mdp


def read_family(family: Any) -> Family:
    """From a built-in, its name, a ``functools.partial`` of one, or a user's function."""
    function, options = family, {}
    if isinstance(family, str):
        function = envs.BUILT_IN.get(family.replace("_", "-"))
    elif isinstance(family, functools.partial) and not family.args:
        function, options = family.func, family.keywords
    built_in = next((name for name, make in envs.BUILT_IN.items() if make is function), None)
    if built_in in _SIZINGS:
        sizing = _SIZINGS[built_in]
        for name in {sizing.keyword, "seed"} & set(options):
            raise ValueError(f"the study sets {built_in}'s {name}; use states and models instead")
        settings = ",".join(f"{key}={value}" for key, value in options.items())
        return Family(built_in + f":{settings}" * bool(options), function, options, sizing)
    if built_in or not callable(family):
        kind = ValueError if built_in or isinstance(family, str) else TypeError
        raise kind(
            f"{built_in or family!r} is not a family of models with a size; pass one of "
            f"{', '.join(_SIZINGS)}, or a function of states, actions, horizon and seed"
        )
    name = getattr(function, "__name__", type(function).__name__)
    return Family(name, family, {})
