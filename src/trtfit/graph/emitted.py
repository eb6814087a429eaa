"""Runs a graph that may hold an NMS plugin: ONNX Runtime for the standard operators, NumPy for a plugin."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from .edit import cut, upstream
from .evaluate import Session
from .plugins import PLUGINS


class Emitted:
    def __init__(self, model: ir.Model) -> None:
        graph = model.graph
        self._outputs = [value.name or "" for value in graph.outputs]
        self._plugin = plugin = next((node for node in graph if node.op_type in PLUGINS), None)
        self._after: Session | None = None
        if plugin is None:
            self._before = Session(model)
            return
        late = [value for value in graph.outputs if plugin in upstream([value])]
        early = [value for value in (*plugin.inputs, *graph.outputs) if value is not None and value not in late]
        self._before = Session(_standard(cut(model, list(graph.inputs), list(dict.fromkeys(early)))))
        computed = [value for value in late if value.producer() is not plugin]
        if computed:
            self._after = Session(_standard(cut(model, plugin.outputs, computed)))

    def __call__(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The outputs by name."""
        known = dict(zip(self._before.outputs, self._before(feeds), strict=True))
        if self._plugin is not None:
            fields = {name: attribute.value for name, attribute in self._plugin.attributes.items()}
            boxes, scores = (known[value.name or ""] for value in self._plugin.inputs if value is not None)
            results = PLUGINS[self._plugin.op_type](fields, boxes, scores)
            made = {value.name or "": data for value, data in zip(self._plugin.outputs, results, strict=True)}
            known.update(made)
            if self._after is not None:
                known.update(zip(self._after.outputs, self._after(made), strict=True))
        return {name: known[name] for name in self._outputs}


def _standard(model: ir.Model) -> ir.Model:
    for domain in set(model.opset_imports) - {""}:
        del model.opset_imports[domain]
    return model
