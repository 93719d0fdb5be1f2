"""One file for each agent, holding its settings and its compiled rule."""

from fastrl.learning.agent import Agent
from fastrl.learning.agents.e3 import E3
from fastrl.learning.agents.epsilon_greedy import EpsilonGreedy
from fastrl.learning.agents.psrl import PSRL
from fastrl.learning.agents.q_learning import QLearning
from fastrl.learning.agents.rlsvi import RLSVI
from fastrl.learning.agents.rmax import RMax
from fastrl.learning.agents.ucbvi import UCBVI
from fastrl.learning.agents.ucrl2 import UCRL2

__all__ = ["E3", "PSRL", "RLSVI", "UCBVI", "UCRL2", "EpsilonGreedy", "QLearning", "RMax"]

KINDS: dict[str, type[Agent]] = {
    agent.kind: agent for agent in (UCBVI, EpsilonGreedy, RMax, E3, PSRL, RLSVI, QLearning, UCRL2)
}
