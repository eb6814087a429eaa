"""Walks over a GraphDef."""

from collections.abc import Iterable, Iterator

from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef


def node_name(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def upstream(graph: GraphDef, tensors: Iterable[str]) -> list[NodeDef]:
    """The nodes that the tensors depend on, their own included, in the graph's order."""
    by_name = {node.name: node for node in graph.node}
    seen: set[str] = set()
    waiting = list(map(node_name, tensors))
    while waiting:
        name = waiting.pop()
        if name not in seen and name in by_name:
            seen.add(name)
            waiting += map(node_name, by_name[name].input)
    return [node for node in graph.node if node.name in seen]


def called(graph: GraphDef, nodes: Iterable[NodeDef]) -> set[str]:
    """The names of the library's functions that the nodes call, directly or not."""
    library = {function.signature.name: function for function in graph.library.function}
    seen: set[str] = set()
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        names = [node.op]
        for value in node.attr.values():
            names += [value.func.name, *(function.name for function in value.list.func)]
        for name in names:
            if name in library and name not in seen:
                seen.add(name)
                waiting += library[name].node_def
    return seen


def with_bodies(graph: GraphDef, nodes: list[NodeDef]) -> Iterator[NodeDef]:
    """The nodes, and those of every function that they call."""
    yield from nodes
    names = called(graph, nodes)
    for function in graph.library.function:
        if function.signature.name in names:
            yield from function.node_def


def prune(graph: GraphDef, tensors: Iterable[str]) -> GraphDef:
    """A copy with only what the tensors need, tied to no device."""
    nodes = upstream(graph, tensors)
    names = called(graph, nodes)
    pruned = GraphDef(node=nodes, versions=graph.versions)
    pruned.library.function.extend(function for function in graph.library.function if function.signature.name in names)
    for body in (pruned.node, *(function.node_def for function in pruned.library.function)):
        for node in body:
            node.device = ""
            node.attr.pop("_class", None)  # names a node to share a device with, which may be gone
    return pruned
