"""Building an ONNX graph one operator at a time."""

from typing import Any

import numpy as np

from qtrail.core.errors import QtrailError
from qtrail.core.extras import require_extra

_OPSETS = {"": 17, "ai.onnx.ml": 2}  # Old enough for the runtimes found on devices.
_MOST_BYTES = 2_000_000_000  # Protobuf's own limit.


class Graph:
    """Values are named by text. Any other operand becomes a constant."""

    def __init__(self) -> None:
        self._onnx = require_extra("onnx", "onnx", "Exporting to ONNX")
        self._helper = self._onnx.helper
        self._graph = self._helper.make_graph([], "policy", [], [])
        self._bytes = 0

    def _type(self, dtype: Any) -> Any:
        return self._helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _declare(self, name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        return self._helper.make_tensor_value_info(name, self._type(dtype), ["batch", *shape])

    def input(self, name: str, dtype: Any, shape: tuple[int, ...] = ()) -> str:
        self._graph.input.append(self._declare(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: tuple[int, ...] = ()) -> None:
        self._graph.node.append(self._helper.make_node("Identity", [value], [name]))
        self._graph.output.append(self._declare(name, dtype, shape))

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = f"{operator}_{len(self._graph.node)}"
        self._graph.node.append(self._helper.make_node(operator, names, [result], **attributes))
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=self._type(dtype))

    def _constant(self, value: Any) -> str:
        name, array = f"constant_{len(self._graph.initializer)}", np.asarray(value)
        self._bytes += array.nbytes
        if self._bytes > _MOST_BYTES:
            raise QtrailError("This policy is over 2 GB, which is more than an ONNX file holds.")
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def serialised(self, details: dict[str, str]) -> bytes:
        used = {""} | {node.domain for node in self._graph.node}
        opsets = [self._helper.make_opsetid(domain, _OPSETS[domain]) for domain in sorted(used)]
        model = self._helper.make_model_gen_version(
            self._graph, opset_imports=opsets, producer_name="qtrail"
        )
        self._helper.set_model_props(model, details)
        return bytes(model.SerializeToString())
