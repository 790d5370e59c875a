"""From the loose forms in which users list agents and settings to the `Space` of each."""

from collections.abc import Iterator, Mapping
from typing import Any

from qtrail.agents.catalog import AGENTS
from qtrail.api.agents import agent as as_agent
from qtrail.api.agents import agent_list, assignments, setting_keys
from qtrail.core.agent import Agent
from qtrail.core.errors import QtrailError, unknown_name
from qtrail.experiments.sweep.space import Space
from qtrail.views.tables import settings_text


def spaces_from(agents: Any, shared: Any) -> list[Space]:
    """`shared` goes to each agent that has the setting, unless its name or space says otherwise."""
    given = agents.items() if isinstance(agents, Mapping) else _without_spaces(agents)
    common, spaces, known, taken = _branches(shared), [], set[str](), set[str]()
    for source, space in given:
        own = _branches(space)
        named = {str(branch.pop("agent")) for branch in own if "agent" in branch}
        if len(named) > 1:
            raise QtrailError(f"{source} names more than one agent: {', '.join(sorted(named))}.")
        written = next(iter(named), source)
        base = as_agent(written)
        fixed = assignments(written.split(":")[1:]) if isinstance(written, str) else {}
        keys = {key: name for key, name in setting_keys(base).items() if name not in fixed}
        known.update(setting_keys(base))
        taken.update(keys)
        shares = [{keys[key]: each[key] for key in keys if key in each} for each in common]
        distinct = {repr(each): each for each in shares}.values()
        branches = [theirs | ours for theirs in distinct for ours in own]
        spaces.append(Space.read(str(source) if named else _label(base, branches), base, branches))
    for key in (key for branch in common for key in branch if spaces and key not in taken):
        if key in ("gamma", "steps"):
            raise QtrailError(
                f"{key} belongs to the task, so scores at two cannot be ranked. List the world "
                f"once for each {key}."
            )
        if key in known:
            raise QtrailError(
                f"{key} is fixed in the agent's name. To vary it, leave it out there."
            )
        raise unknown_name("setting", key, sorted(known, key=lambda name: ("." in name, name)))
    return spaces


def _label(base: Agent, branches: list[dict[str, Any]]) -> str:
    """It names only the settings that hold for all that is tried."""
    varied = {name for branch in branches for name in branch}
    if varied.isdisjoint(base.changed()):
        return str(base)
    kept = {name: value for name, value in base.changed().items() if name not in varied}
    return f"{base.name} ({settings_text(kept)})" if kept else base.name


def _without_spaces(agents: Any) -> Iterator[tuple[Any, None]]:
    for source in agent_list(agents):
        if isinstance(source, Mapping):
            raise QtrailError(
                "Put each agent's settings under its name: [agents.sarsa] in a file, or "
                '{"sarsa": {...}} in Python.'
            )
        yield source, None


def _branches(space: Any) -> list[dict[str, Any]]:
    listed = (
        space if isinstance(space, list | tuple) and space else [{} if space is None else space]
    )
    if not all(isinstance(each, Mapping) for each in listed):
        raise QtrailError(
            'The settings to try are a mapping such as {"alpha": [0.1, 0.5]}, or a list of them, '
            f"not {space!r}."
        )
    return [{key.replace("-", "_"): axis for key, axis in _dotted(each)} for each in listed]


def _dotted(branch: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """TOML reads sarsa.alpha as a table in a table."""
    for key, value in branch.items():
        if isinstance(value, Mapping) and str(key).replace("_", "-") in AGENTS:
            yield from ((f"{key}.{name}", axis) for name, axis in value.items())
        else:
            yield str(key), value
