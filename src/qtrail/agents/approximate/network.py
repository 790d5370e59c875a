"""A network as a Q-function: how its inputs are normalised, and its outputs scaled.

One flat array of parameters begins with the layers' weights. It ends with each input's centre, each
input's scale, and the unit of the outputs. A copy of that array is therefore a whole policy.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qtrail.agents.approximate.layers import ends, forward, layer_weights, weight_count
from qtrail.core.arrays import Array, Floats, Ints, whole_lines
from qtrail.core.compile import each, rule, subroutine
from qtrail.core.errors import QtrailError
from qtrail.core.function import QFunction

FARTHEST = np.float32(10)  # A normalised input is clipped to this, so one outlier cannot swamp it.


def parameter_count(sizes: Ints, width: int) -> int:
    return whole_lines(weight_count(sizes)) + whole_lines(2 * width + 1)


def rows_per_state(sizes: Ints, width: int) -> int:
    """1, or for a network that takes the action as an input, one for each action."""
    return max(int(sizes[0]) - width, 1)


@rule
def normalisation(parameters: Array, width: int) -> tuple[Array, Array]:
    """Each input's centre and scale."""
    end = len(parameters) - 1
    return parameters[end - 2 * width : end - width], parameters[end - width : end]


@rule
def normalise(parameters: Array, inputs: Array, row: Array) -> None:
    centre, scale = normalisation(parameters, len(inputs))
    own = row[: len(inputs)]
    for i in each(len(inputs)):
        own[i] = np.minimum(np.maximum((inputs[i] - centre[i]) * scale[i], -FARTHEST), FARTHEST)


@rule
def pair_up(parameters: Array, inputs: Array, action: int, row: Array) -> None:
    """The input row for a state and an action."""
    normalise(parameters, inputs, row)
    row[len(inputs) :] = 0
    row[len(inputs) + action] = 1


@subroutine
def action_values(
    sizes: Ints, parameters: Array, work: Array, inputs: Array, values: Floats
) -> None:
    takes_action = sizes[0] > len(inputs)
    rows = len(values) if takes_action else 1
    input_rows, outputs = ends(sizes, work, rows)
    if takes_action:
        for action in range(rows):
            pair_up(parameters, inputs, action, input_rows[action])
    else:
        normalise(parameters, inputs, input_rows[0])
    forward(sizes, parameters, work, rows)
    for action in range(len(values)):
        output = outputs[action, 0] if takes_action else outputs[0, action]
        value = np.float64(output) * np.float64(parameters[-1])
        # A network that has just diverged must still choose a legal action.
        values[action] = value if abs(value) < np.inf else 0.0


class _Tables(NamedTuple):
    sizes: Ints
    parameters: Array
    work: Array


@rule
def _estimate(network: _Tables, inputs: Array, values: Floats) -> None:
    action_values(network.sizes, network.parameters, network.work, inputs, values)


@dataclass(frozen=True, eq=False)
class Network(QFunction):
    kind = "network"
    estimate = _estimate

    sizes: Ints
    parameters: Array

    def __post_init__(self) -> None:
        sizes, forms = self.sizes, [(self.width, self.n_actions), (self.width + self.n_actions, 1)]
        if not (
            sizes.dtype == np.int64
            and self.parameters.dtype == np.float32
            and sizes.ndim == 1
            and len(sizes) > 1
            and 0 < sizes.min() <= sizes.max() <= self.parameters.size
            and (sizes[0], sizes[-1]) in forms
            and self.parameters.shape == (parameter_count(sizes, self.width),)
            and np.isfinite(self.parameters).all()
        ):
            raise QtrailError("The network's weights do not fit its layers, or are not finite.")

    def tables(self) -> _Tables:
        room = rows_per_state(self.sizes, self.width) * self.sizes.sum()
        return _Tables(self.sizes, self.parameters, np.empty(room, np.float32))

    def layers(self) -> list[tuple[Array, Array]]:
        """Each layer's (inputs, outputs) weights and its biases."""
        return [layer_weights(self.sizes, self.parameters, at) for at in range(len(self.sizes) - 1)]

    def __str__(self) -> str:
        layers = "-".join(map(str, self.sizes))
        return f"a {layers} network with {weight_count(self.sizes):,} weights"
