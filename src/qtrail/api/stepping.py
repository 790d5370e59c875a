"""qt.learner"""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from qtrail.api.training import begin
from qtrail.api.worlds import world as as_world
from qtrail.core.errors import QtrailError
from qtrail.core.settings import check_count
from qtrail.core.spaces import Labels, Space
from qtrail.results.learner import Learner
from qtrail.results.policy import Policy
from qtrail.results.runs import Runs, only_run
from qtrail.worlds.outside import OutsideWorld


def learner(
    world: Any = None,
    agent: Any = None,
    *,
    observations: Any = None,
    actions: Any = None,
    gamma: float | None = None,
    seed: int | None = None,
    action_mask: bool = False,
    success: bool = False,
    bins: Any = None,
    ranges: Any = None,
    max_states: int | None = None,
) -> Learner:
    """An agent for a loop of your own: ask it to `act`, then let it `observe` what happened.

    Give a world, a trained model to go on from, or `observations` and `actions`: each a count, a
    list of labels or a Gymnasium space.
    """
    encoding = {"bins": bins, "ranges": ranges, "max_states": max_states}
    if world is None:
        if observations is None or actions is None:
            raise QtrailError("Give a world, a trained model, or both observations and actions.")
        world = OutsideWorld(
            name="your own loop",
            **_spaces(observations, actions, encoding),
            masked=bool(action_mask),
            has_success=bool(success),
            no_model_reason="the world is stepped by your own loop",
        )
    elif (
        action_mask
        or success
        or any(each is not None for each in (observations, actions, *encoding.values()))
    ):
        raise QtrailError(
            "A world or a model has its own observations and actions. Give options such as bins, "
            "action_mask and success to qt.world."
        )
    elif isinstance(world, Runs | Policy):
        if agent is not None:
            raise QtrailError("A trained model keeps its agent. Leave out the other.")
        world, agent = world.world, world
    made, agent = as_world(world), only_run(agent)
    return Learner(*begin(made, "q-learning" if agent is None else agent, gamma, None, seed))


def _spaces(observations: Any, actions: Any, encoding: dict[str, Any]) -> dict[str, Any]:
    from qtrail.worlds.gym import spaces

    def no_sample() -> list[Any]:
        raise QtrailError("These observations have no bounds to bin between. Give their ranges.")

    doing = _listed("actions", actions, spaces.MOST_ACTIONS) or spaces.action_space(actions)
    seeing = _listed("observations", observations, spaces.MOST_STATES)
    if seeing is None:
        seeing = spaces.state_space(
            observations, doing.size, spaces.Encoding(**encoding), no_sample
        )
    elif any(value is not None for value in encoding.values()):
        raise QtrailError("bins, ranges and max_states are for a Gymnasium space of observations.")
    return {"states": seeing, "actions": doing}


def _listed(name: str, given: Any, most: int) -> Space | None:
    """The space of a count or a list of labels, or None for a Gymnasium space."""
    if hasattr(given, "sample") and hasattr(given, "contains"):
        return None
    if isinstance(given, Integral | str) or not isinstance(given, Iterable):
        return Space(check_count(name, given, most))
    labels = list(given)
    try:
        distinct = len(set(labels))
    except TypeError:
        distinct = -1
    if not labels or distinct != len(labels):
        raise QtrailError(f"{name} must list one or more different texts, numbers or tuples.")
    return Labels(labels)
