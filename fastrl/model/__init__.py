"""Models, recorded transitions and counts, validated once."""

from fastrl.model.counts import Counts
from fastrl.model.mdp import MDP, require_mdp
from fastrl.model.transitions import Transitions

__all__ = ["MDP", "Counts", "Transitions", "require_mdp"]
