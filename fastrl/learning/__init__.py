"""Learning: one episode loop, and one file for each agent."""

from fastrl.learning.learner import Learner
from fastrl.learning.run import Comparison, Run
from fastrl.learning.runner import compare, learn

__all__ = ["Comparison", "Learner", "Run", "compare", "learn"]
