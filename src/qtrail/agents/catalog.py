"""The agents by name. Adding one is one line here."""

from qtrail.agents.approximate import DQN, NeuralQ, TileQ
from qtrail.agents.brain import Brain
from qtrail.agents.double_q import DoubleQ
from qtrail.agents.dyna_q import DynaQ
from qtrail.agents.dyna_q_plus import DynaQPlus
from qtrail.agents.expected_sarsa import ExpectedSarsa
from qtrail.agents.monte_carlo import MonteCarlo
from qtrail.agents.n_step_sarsa import NStepSarsa
from qtrail.agents.prioritized_sweeping import PrioritizedSweeping
from qtrail.agents.psrl import PSRL
from qtrail.agents.q_lambda import QLambda
from qtrail.agents.q_learning import QLearning
from qtrail.agents.r_max import RMax
from qtrail.agents.random import Random
from qtrail.agents.sarsa import Sarsa
from qtrail.agents.sarsa_lambda import SarsaLambda
from qtrail.core.agent import Agent

_BUILT_IN: list[type[Agent]] = [
    Brain,
    QLearning,
    Sarsa,
    ExpectedSarsa,
    DoubleQ,
    NStepSarsa,
    SarsaLambda,
    QLambda,
    MonteCarlo,
    DynaQ,
    DynaQPlus,
    PrioritizedSweeping,
    RMax,
    PSRL,
    NeuralQ,
    DQN,
    TileQ,
    Random,
]
AGENTS = {agent.name: agent for agent in _BUILT_IN}
