"""A multilayer network in flat arrays: the forward pass, and backpropagation.

`sizes` lists the width of the input, of each hidden layer and of the output. `weights` holds each
layer's (inputs, outputs) matrix and then its biases. `work` holds each layer's (rows, width)
values, the input first, and `errors` holds the loss's gradient with respect to each of those.
"""

import math

import numpy as np

from qtrail.core.arrays import Array, Ints, Record
from qtrail.core.blas import multiply
from qtrail.core.compile import each, rule, subroutine
from qtrail.core.rng import uniform

LEAK = np.float32(0.1)  # The slope below zero. With less, a neuron that stops firing is lost.
_ONE = np.float32(1)
# BLAS is slow on a small transposed matrix. With enough rows, a transposed copy repays its cost.
_FEWEST_TO_TURN, _MOST_TO_TURN = 24, 64 * 64


def weight_count(sizes: Ints) -> int:
    return int(((sizes[:-1] + 1) * sizes[1:]).sum())


@rule
def layer_weights(sizes: Ints, weights: Array, layer: int) -> tuple[Array, Array]:
    """A layer's matrix and its biases."""
    start, inputs, outputs = 0, sizes[layer], sizes[layer + 1]
    for earlier in range(layer):
        start += (sizes[earlier] + 1) * sizes[earlier + 1]
    end = start + inputs * outputs
    return weights[start:end].reshape(inputs, outputs), weights[end : end + outputs]


@rule
def layer_values(sizes: Ints, work: Array, rows: int, layer: int) -> tuple[Array, Array]:
    """What goes into a layer, and what comes out."""
    start, inputs, outputs = 0, sizes[layer], sizes[layer + 1]
    for earlier in range(layer):
        start += rows * sizes[earlier]
    middle = start + rows * inputs
    end = middle + rows * outputs
    return work[start:middle].reshape(rows, inputs), work[middle:end].reshape(rows, outputs)


@rule
def ends(sizes: Ints, work: Array, rows: int) -> tuple[Array, Array]:
    """The network's input rows and its output rows."""
    end = 0
    for size in sizes:
        end += rows * size
    inputs, outputs = work[: rows * sizes[0]], work[end - rows * sizes[-1] : end]
    return inputs.reshape(rows, sizes[0]), outputs.reshape(rows, sizes[-1])


@subroutine
def initialise(sizes: Ints, weights: Array, rng: Record) -> None:
    """He's uniform weights. The last layer stays zero, so that all first values are equal."""
    for layer in range(len(sizes) - 2):
        matrix = layer_weights(sizes, weights, layer)[0]
        for row in range(sizes[layer]):
            for column in range(sizes[layer + 1]):
                matrix[row, column] = (2 * uniform(rng) - 1) * math.sqrt(6 / sizes[layer])


@subroutine
def forward(sizes: Ints, weights: Array, work: Array, rows: int) -> None:
    """Fill `work` from its input rows."""
    for layer in range(len(sizes) - 1):
        matrix, biases = layer_weights(sizes, weights, layer)
        below, above = layer_values(sizes, work, rows, layer)
        multiply(below, matrix, above)
        slope = LEAK if layer < len(sizes) - 2 else _ONE
        for row in range(rows):
            for i in each(len(biases)):
                total = above[row, i] + biases[i]
                above[row, i] = np.maximum(total, slope * total)


@subroutine
def backward(
    sizes: Ints, weights: Array, work: Array, errors: Array, rows: int, gradient: Array
) -> None:
    """The gradient of every weight, after `forward`, from the output rows of `errors`."""
    for layer in range(len(sizes) - 2, -1, -1):
        below = layer_values(sizes, work, rows, layer)[0]
        of_below, of_above = layer_values(sizes, errors, rows, layer)
        of_matrix, of_biases = layer_weights(sizes, gradient, layer)
        if layer > 0:
            _pass_down(of_above, layer_weights(sizes, weights, layer)[0], of_below, of_matrix)
            for row in range(rows):
                for i in each(sizes[layer]):
                    of_below[row, i] *= np.maximum(np.float32(below[row, i] > 0), LEAK)
        multiply(below.T, of_above, of_matrix)
        of_biases[:] = 0
        for row in range(rows):
            for i in each(len(of_biases)):
                of_biases[i] += of_above[row, i]


@rule
def _pass_down(of_above: Array, matrix: Array, of_below: Array, room: Array) -> None:
    """of_below = of_above @ matrix.T"""
    inputs, outputs = matrix.shape
    if len(of_above) < _FEWEST_TO_TURN or matrix.size > _MOST_TO_TURN:
        multiply(of_above, matrix.T, of_below)
        return
    turned = room.reshape(outputs, inputs)
    for row in range(outputs):
        for i in each(inputs):
            turned[row, i] = matrix[i, row]
    multiply(of_above, turned, of_below)
