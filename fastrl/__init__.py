"""Tabular, model-based reinforcement learning on a compiled core.

Names load on first use, so that importing the package does not import Numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_MODULES = ("bounds", "envs", "identities", "kernels")
_HOMES = {
    "model": ("MDP", "Counts", "Transitions"),
    "planning": ("Solution", "bellman", "evaluate", "model_error", "occupancy", "solve"),
    "simulation": ("rollout", "sample"),
    "learning": ("Comparison", "Learner", "Run", "compare", "learn"),
    "learning.agents": (
        *("E3", "PSRL", "RLSVI", "UCBVI", "UCRL2"),
        *("EpsilonGreedy", "QLearning", "RMax"),
    ),
    "offline": ("Log", "OfflineSolution", "solve_offline"),
    "storage": ("load", "read_log", "read_mdp", "save"),
    "studies": ("Study",),
    "report": ("plot",),
    "report.scaling": ("scale",),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = [*_MODULES, *_HOME_OF]

if TYPE_CHECKING:
    from fastrl import bounds, envs, identities, kernels  # noqa: F401
    from fastrl.learning import Comparison, Learner, Run, compare, learn  # noqa: F401
    from fastrl.learning.agents import *  # noqa: F403
    from fastrl.model import MDP, Counts, Transitions  # noqa: F401
    from fastrl.offline import *  # noqa: F403
    from fastrl.planning import *  # noqa: F403
    from fastrl.report import plot  # noqa: F401
    from fastrl.report.scaling import scale  # noqa: F401
    from fastrl.simulation import rollout, sample  # noqa: F401
    from fastrl.storage import *  # noqa: F403
    from fastrl.studies import Study  # noqa: F401
else:

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return importlib.import_module(f"fastrl.{name}")
        if name not in _HOME_OF:
            raise AttributeError(f"module 'fastrl' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"fastrl.{_HOME_OF[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
