"""Passing changes of value backward through a learned model, the largest first.

These are the small backups of van Seijen and Sutton (2013). Every Q value is exact for the values
that states last announced, so a state's news corrects each pair that leads to it in one addition.
"""

from qtrail.agents.agenda import pending, pop, push
from qtrail.agents.choice import best_value
from qtrail.agents.learned_model import expected_return
from qtrail.core.arrays import Tables
from qtrail.core.compile import rule, whole

MOST_WORK = 1_000_000  # Links in one step. Hundredths of a second, so that Ctrl-C stays quick.
_NEGLIGIBLE = 1e-3  # Of hope. A value that is fading to zero need not be followed further.


@rule
def _queue_if_changed(agent: Tables, run: int, state: int) -> None:
    mind, announced = agent.mind[run], agent.states[run, state]["value"]
    change = abs(best_value(agent.q[run, state], agent.legal[run, state]) - announced)
    if change > mind["tolerance"] * max(abs(announced), _NEGLIGIBLE * abs(mind["hope"])):
        push(agent.agenda[run], whole(state), change)


@rule
def back_up(agent: Tables, run: int, state: int, action: int) -> None:
    """Bring a pair's Q value in line with what is now believed about it."""
    agent.q[run, state, action] = expected_return(agent, run, agent.pairs[run, state, action])
    _queue_if_changed(agent, run, state)


@rule
def sweep(agent: Tables, run: int, most_states: int) -> int:
    """Announce the values of the states that changed most. Returns the work done, in links."""
    agenda, q, gamma, work = agent.agenda[run], agent.q[run], agent.mind[run]["gamma"], 0
    for _ in range(most_states):
        if pending(agenda) == 0 or work >= MOST_WORK:
            break
        state = pop(agenda)
        place, value = agent.states[run, state], best_value(q[state], agent.legal[run, state])
        news, place["value"], index = gamma * (value - place["value"]), value, place["first_in"]
        while index:
            link = agent.links[run, index]
            if link["chance"] > 0 and not link["terminated"]:
                q[link["state"], link["action"]] += link["chance"] * news
                _queue_if_changed(agent, run, link["state"])
            index = link["next_in"]
            work += 1
    return work
