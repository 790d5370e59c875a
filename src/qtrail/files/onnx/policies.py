"""A table, a network or a tile coding, from observation to action, as one ONNX model."""

import json

import numpy as np

from qtrail.agents.approximate import Network, Tiles
from qtrail.agents.approximate.layers import LEAK
from qtrail.agents.approximate.network import FARTHEST, normalisation
from qtrail.core.arrays import Floats, Ints
from qtrail.core.function import QFunction
from qtrail.core.world import World
from qtrail.files.onnx.encoding import input_row, output_action, state_number
from qtrail.files.onnx.graph import Graph


def table_model(world: World, q: Floats, policy: Ints) -> bytes:
    graph = Graph()
    state = state_number(graph, world.states)
    # The action is looked up too, since among equal values only some may reach the goal.
    action = graph("Gather", policy.astype(np.int64), state)
    return _finished(graph, world, action, graph("Gather", q.astype(np.float32), state))


def function_model(world: World, function: QFunction) -> bytes:
    graph = Graph()
    row = input_row(graph, world.reader)
    assert isinstance(function, Network | Tiles)
    q = (
        _network(graph, function, row)
        if isinstance(function, Network)
        else _tiles(graph, function, row)
    )
    return _finished(graph, world, graph("ArgMax", q, axis=1, keepdims=0), q)


def _finished(graph: Graph, world: World, action: str, q: str) -> bytes:
    output_action(graph, world.actions, action)
    graph.output("q", q, np.float32, (world.actions.size,))
    names = [world.actions.name(index) for index in range(world.actions.size)]
    return graph.serialised({"world": world.name, "actions": json.dumps(names)})


def _network(graph: Graph, network: Network, row: str) -> str:
    centre, scale = normalisation(network.parameters, network.width)
    values = graph("Clip", graph("Mul", graph("Sub", row, centre), scale), -FARTHEST, FARTHEST)
    for layer, (matrix, biases) in enumerate(network.layers()):
        if layer > 0:
            values = graph("LeakyRelu", values, alpha=float(LEAK))
        elif len(matrix) > network.width:  # A one-hot action adds its row of the matrix.
            values = graph("Unsqueeze", values, [1])
            matrix, biases = matrix[: network.width], biases + matrix[network.width :]
        values = graph("Add", graph("MatMul", values, matrix), biases)
    return graph("Reshape", graph("Mul", values, network.parameters[-1]), [-1, network.n_actions])


def _tiles(graph: Graph, tiles: Tiles, row: str) -> str:
    axes, (tilings, room, _) = tiles.axes, tiles.weights.shape
    inputs = graph("Unsqueeze", graph.cast(row, np.float64), [1])
    place = graph("Mul", graph("Sub", inputs, axes["low"]), axes["scale"])
    place = graph("Add", graph("Min", graph("Max", place, 0.0), axes["tiles"]), axes["shift"])
    terms = graph("Mul", graph.cast(place, np.int64), axes["factor"])
    cells = graph("Mod", graph("ReduceSum", terms, [2], keepdims=0), room)
    rows = graph("Add", cells, np.arange(tilings) * room)
    weights = graph("Gather", tiles.weights.reshape(-1, tiles.n_actions), rows)
    return graph("ReduceSum", weights, [1], keepdims=0)
