"""An agent of your own: Q-learning that tries what it has tried least, then settles."""

import qtrail as qt
from qtrail.kit import best_value, epsilon_greedy


def act(me, state, legal, rng):
    for action in range(len(legal)):
        if legal[action] and me.tries[state, action] < me.patience:
            return action
    return epsilon_greedy(me.q[state], legal, me.epsilon, rng)


def learn(me, state, action, reward, next_state, next_legal, terminated):
    future = 0.0 if terminated else best_value(me.q[next_state], next_legal)
    me.q[state, action] += me.alpha * (reward + me.gamma * future - me.q[state, action])
    me.tries[state, action] += 1


thorough = qt.define_agent(
    act,
    learn,
    name="thorough",
    settings={"alpha": 0.5, "epsilon": 0.1, "patience": 3},
    tables={"tries": ("states", "actions")},
)

if __name__ == "__main__":
    print(qt.compare("minefield", [thorough, "q-learning"], episodes=1000, seeds=50))
