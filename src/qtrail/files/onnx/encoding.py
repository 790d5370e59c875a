"""From the user's observations to a state or a row of inputs, and back to their actions."""

from typing import Any

import numpy as np

from qtrail.core.encoders import Bins, Integers, Numbers
from qtrail.core.errors import QtrailError
from qtrail.core.first_seen import FirstSeen
from qtrail.core.inputs import Reader, leaves, origin_of, part_at
from qtrail.core.spaces import Labels, Space
from qtrail.files.onnx.graph import Graph

_NOWHERE = 2**31  # A digit past the end of any table, at which the runtime stops with an error.


def _named(role: str, path: tuple[Any, ...]) -> str:
    return ".".join([role, *map(str, path)])


def _array(graph: Graph, path: tuple[Any, ...], space: Bins | Integers) -> str:
    """(batch, elements)"""
    real = np.float32 if origin_of(space) is None else np.float64
    dtype = real if isinstance(space, Bins) else np.int64
    given = graph.input(_named("observation", path), dtype, space.low.shape)
    return graph("Reshape", given, [-1, space.low.size])


def _within(graph: Graph, digits: str, sizes: Any) -> str:
    inside = graph("And", graph("GreaterOrEqual", digits, 0), graph("Less", digits, sizes))
    return graph("Where", inside, digits, _NOWHERE)


def _choice(graph: Graph, path: tuple[Any, ...], space: Space) -> str:
    """(batch,): the number of a label, or of a whole number."""
    name = _named("observation", path)
    if isinstance(space, Labels):
        return graph(
            "LabelEncoder",
            graph.input(name, object),
            domain="ai.onnx.ml",
            keys_strings=[space.label(index) for index in range(space.size)],
            values_int64s=list(range(space.size)),
            default_int64=_NOWHERE,
        )
    start = space.start if isinstance(space, Numbers) else 0
    return _within(graph, graph("Sub", graph.input(name, np.int64), start), space.size)


def _digits(graph: Graph, path: tuple[Any, ...], space: Bins | Integers) -> str:
    low, sizes = space.low.ravel(), space.sizes.ravel().astype(np.int64)
    numbers = _array(graph, path, space)
    if isinstance(space, Integers):
        return _within(graph, graph("Sub", numbers, low.astype(np.int64)), sizes)
    scale = (space.sizes / (space.high - space.low)).ravel()
    place = graph("Mul", graph("Sub", graph.cast(numbers, np.float64), low.astype(float)), scale)
    digits = graph.cast(graph("Min", graph("Max", place, 0.0), sizes - 1.0), np.int64)
    is_finite = graph("Less", graph("Abs", place), np.inf)
    return graph("Where", is_finite, digits, _NOWHERE)


def state_number(graph: Graph, states: Space) -> str:
    """(batch,), as `states.index` gives it."""
    if isinstance(states, FirstSeen):
        raise QtrailError(
            "This table knows its observations only by their digests, which ONNX cannot compute. "
            "Train with fewer bins, with a max_states above the number of states, or with dqn."
        )
    number: Any = 0
    for path, space in leaves(states):
        if isinstance(space, Bins | Integers):
            sizes = space.sizes.ravel().astype(np.int64)
            weighted = graph("Mul", _digits(graph, path, space), space.size // np.cumprod(sizes))
            own = graph("Min", graph("ReduceSum", weighted, [1], keepdims=0), _NOWHERE)
        else:
            own = _choice(graph, path, space)
        number = graph("Add", graph("Mul", number, space.size), own)
    return str(number)


def input_row(graph: Graph, reader: Reader) -> str:
    """(batch, width), as `reader.read` gives it."""
    pieces = []
    for path, space, _, origin in reader.parts:
        if isinstance(space, Bins | Integers):
            numbers = _array(graph, path, space)
            if origin is not None:
                numbers = graph("Sub", graph.cast(numbers, np.float64), origin)
            pieces.append(graph.cast(numbers, np.float32))
        else:
            rows = Reader(space, is_state=True).table
            if not len(rows):
                raise QtrailError("This network's states are too many to list in an ONNX file.")
            pieces.append(graph("Gather", rows, _choice(graph, path, space)))
    return graph("Concat", *pieces, axis=1)


def output_action(graph: Graph, actions: Space, number: str) -> None:
    """Each part of the action. Number -1, for none, gives empty text or one below the lowest."""
    every = [actions.value(index) for index in range(actions.size)]
    for path, space in leaves(actions):
        values = [part_at(action, path) for action in every]
        if isinstance(space, Labels):
            table = np.array([*map(str, values), ""], object)
        else:
            table = np.array(values, np.int64)
            table = np.concatenate([table, table.min(axis=0, keepdims=True) - 1])
        chosen = graph("Gather", table, number)
        graph.output(_named("action", path), chosen, table.dtype, table.shape[1:])
