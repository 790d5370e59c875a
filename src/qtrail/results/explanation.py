"""An agent's reasons for one decision, in the user's own names."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from qtrail.core.reasons import Option, Reasons
from qtrail.core.world import World
from qtrail.results.shown import Shown

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(frozen=True)
class Explanation(Shown):
    world: World
    state: int
    reasons: Reasons

    def summary(self) -> dict[str, Any]:
        """The actions, best first, with what each is expected to do; and the planned route."""
        state, action = self.world.states.name, self.world.actions.name
        return {
            "state": state(self.state),
            "options": [self._option(option) for option in self.reasons.options],
            "route": [
                {"action": action(taken), "next_state": state(reached)}
                for taken, reached in self.reasons.route
            ],
            "route_ends": self.reasons.route_ends,
        }

    def _option(self, option: Option) -> dict[str, Any]:
        outcomes = [
            outcome._asdict() | {"next_state": self._name(outcome.next_state)}
            for outcome in option.outcomes
        ]
        action = self.world.actions.name(option.action)
        return option._asdict() | {"action": action, "outcomes": outcomes}

    def _name(self, state: int) -> str:
        # Where states are numbered as they are met, an imagined one may have no number yet.
        return self.world.states.name(state) if state < self.world.states.used else "somewhere new"

    def __rich__(self) -> "RenderableType":
        from qtrail.views.terminal_explanation import explanation_view

        return explanation_view(self.summary())
