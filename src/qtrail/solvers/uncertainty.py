"""How far the values of a model that was estimated from counts may be from the truth."""

from dataclasses import dataclass, replace

import numpy as np

from qtrail.core.arrays import Floats, Ints
from qtrail.core.model import Model
from qtrail.solvers.backup import action_values
from qtrail.solvers.optimal import Optimum, solve_optimal
from qtrail.solvers.policy_value import policy_values

MOST_DENSE_STATES = 2000
_STANDARD_ERRORS = 2  # What caution charges.
_NEARLY_ONE = 1 - 1e-9  # At gamma 1, a policy that never ends would make the system singular.


@dataclass(frozen=True)
class Evidence:
    """An estimated model, with what each pair's estimate rests on."""

    model: Model
    gamma: float
    visits: Floats  # (pairs,)
    reward_variance: Floats  # (outcomes,)

    def deviation(self, values: Floats) -> Floats:
        """Each pair's standard deviation of reward + gamma * V(next), from one visit to the next.

        One imagined visit lands as far off as any two in the log are apart. Without it, an action
        that was tried once would look certain.
        """
        model = self.model
        future = np.where(model.terminated, 0.0, values[model.next_state])
        target = model.reward + self.gamma * np.where(np.isfinite(future), future, 0.0)
        spread = np.sqrt(self.reward_variance)
        widest = (target + spread).max() - (target - spread).min()
        squares = (target - model.expectation(target)[model.pair]) ** 2 + self.reward_variance
        imagined: Floats = widest**2 / np.maximum(self.visits, 1)
        return np.sqrt(model.expectation(squares) + imagined)

    def cautious(self, best: Optimum) -> Optimum:
        """The best policy once each action pays for being less tried than its state's favourite.

        Charging for all uncertainty instead would favour whatever ends the episode soonest.
        """
        model, visits = self.model, np.maximum(self.visits, 1).reshape(self.model.legal.shape)
        thinness = visits**-0.5 - visits.max(axis=1, keepdims=True) ** -0.5
        charge = _STANDARD_ERRORS * self.deviation(best.v) * thinness.ravel()
        charged = replace(model, reward=model.reward - charge[model.pair])
        policy = solve_optimal(charged, self.gamma).policy
        values = policy_values(model, policy, self.gamma)
        return Optimum(values, action_values(model, values, self.gamma), policy)

    def standard_errors(self, policy: Ints, values: Floats) -> Floats:
        """Of each state's value, by the delta method. Past `MOST_DENSE_STATES`, an upper bound."""
        model, states = self.model, np.flatnonzero(policy >= 0)
        step_error = self.deviation(values) / np.sqrt(np.maximum(self.visits, 1))
        if len(states) > MOST_DENSE_STATES:
            # As if the errors along a route all had one sign, which takes one sparse solve.
            errors = policy_values(
                replace(model, reward=step_error[model.pair]), policy, self.gamma
            )
        else:
            errors = self._propagated(step_error, policy, states)
        if self.gamma == 1:
            return errors
        # However thin the log, no value lies further off than its rewards could add up to.
        rewards = np.ptp(np.append(model.reward, 0)) + 2 * np.sqrt(self.reward_variance.max())
        capped: Floats = np.minimum(errors, rewards / (1 - self.gamma))
        return capped

    def _propagated(self, step_error: Floats, policy: Ints, states: Ints) -> Floats:
        model = self.model
        state, action = np.divmod(model.pair, model.n_actions)
        taken = (action == policy[state]) & ~model.terminated
        place = np.searchsorted(states, [state[taken], model.next_state[taken]])
        system = np.eye(len(states))
        np.subtract.at(
            system, tuple(place), min(self.gamma, _NEARLY_ONE) * model.probability[taken]
        )
        occupancy = np.linalg.inv(system)
        errors = np.zeros(model.n_states)
        own_error = step_error[states * model.n_actions + policy[states]]
        errors[states] = np.sqrt(occupancy**2 @ own_error**2)
        return errors
