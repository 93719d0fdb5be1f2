"""Policies from logged transitions, with a held-out estimate and a lower bound."""

from fastrl.offline.log import Log
from fastrl.offline.solution import OfflineSolution
from fastrl.offline.solver import solve_offline

__all__ = ["Log", "OfflineSolution", "solve_offline"]
