"""The graph: an operand table, and the pad nodes that index it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from padengine import ArgumentError, ArgumentTypeError, Tensor, tidy
from padengine.graph._executor import bind, check_fed, execute
from padengine.graph._nodes import PadNode, integers, reads
from padengine.graph._operands import Operand, label, located, plain


class Graph:
    """A model's pad nodes and the table of operands that they index, from `load` or built by hand.

    - `operands`: an `Operand` for each tensor. A node refers to one by its position here.
    - `nodes`: a `PadNode` for each pad, in the order in which they run.
    - `outputs`: the indices of the operands that something other than a pad node needs. `run`
      returns such a result even if a later node reads it.
    - `name`: what error messages call the graph.
    - `other_ops` and `unreached`: kept as the attributes of those names, for information only.

    Raises `ArgumentError` if an index is out of range, or if a node's output is a constant or an
    operand that an earlier node reads or writes.

    >>> from padengine.graph import Operand, PadNode
    >>> widths = Operand("widths", dtype="int32", value=[[1, 2]])
    >>> g = Graph([Operand("x"), widths, Operand("y")], [PadNode((0, 1), (2,))])
    >>> g.run({"x": [4, 7]})[2].tolist()
    [0.0, 4.0, 7.0, 0.0, 0.0]
    """

    def __init__(
        self,
        operands: Iterable[Operand],
        nodes: Iterable[PadNode],
        outputs: Iterable[int] = (),
        *,
        name: str = "graph",
        other_ops: Mapping[str, int] | None = None,
        unreached: Iterable[str] = (),
    ) -> None:
        self.operands: tuple[Operand, ...] = _all_of(Operand, "operands", operands)
        """The operand table."""
        self.nodes: tuple[PadNode, ...] = _all_of(PadNode, "nodes", nodes)
        """The pad nodes, in the order in which they run."""
        self.outputs = frozenset(integers("Graph", "outputs", outputs))
        """The indices of the operands that the model's caller or its other ops need."""
        self.name = name
        """What error messages call the graph. `load` sets it to the file's path."""
        self.other_ops = dict(other_ops or {})
        """A count of the main graph's other ops, by name. They are never run."""
        self.unreached = tuple(unreached)
        """A line for each pad of the model that is not in `nodes`, with the reason."""
        check_range(self.outputs, len(self.operands))
        self._check_nodes()

    def run(
        self, feeds: Mapping[Any, Any], nodes: Iterable[PadNode | int] | None = None
    ) -> dict[int, Tensor]:
        """Run pad nodes on the active backend, and return `{output operand index: Tensor}`.

        `feeds` maps operand indices or names to arrays, tensors or lists. It must hold each operand
        that the nodes need and that is neither a constant nor computed by one of them; it may also
        replace a constant. An array must have its operand's dtype and fixed lengths, except that
        paddings may have any integer dtype.

        `nodes` lists nodes or their positions in `self.nodes`, and defaults to all of them. They
        run in the graph's order. The result leaves out intermediates, which only the nodes of this
        run read and which are not in `outputs`. To see one, run its node alone.

        >>> from padengine.graph import Operand, PadNode
        >>> widths = Operand("widths", dtype="int32", value=[[1, 0]])
        >>> operands = [Operand("x", dtype="int32"), widths, Operand("a"), Operand("b")]
        >>> g = Graph(operands, [PadNode((0, 1), (2,)), PadNode((2, 1), (3,))])
        >>> {index: y.tolist() for index, y in g.run({"x": [4, 7]}).items()}
        {3: [0, 0, 4, 7]}
        >>> g.run({"x": [4, 7]}, nodes=[0])[2].tolist()
        [0, 4, 7]
        """
        with located(plain(self.name)):
            chosen = self._chosen(nodes)
            bound = bind(feeds, self.operands, self.nodes)
            check_fed(self.operands, chosen.values(), set(bound))
            others = (node for number, node in enumerate(self.nodes) if number not in chosen)
            kept = self.outputs.union(*(reads(node) for node in others))
            return tidy(lambda: execute(self.operands, chosen, bound, kept))

    def __repr__(self) -> str:
        return f"Graph({self.name!r}, {len(self.operands)} operands, {len(self.nodes)} pad nodes)"

    def _check_nodes(self) -> None:
        seen: set[int] = set()
        for number, node in enumerate(self.nodes):
            (output,) = node.outputs
            with located(label(f"pad node {number}", node.name)):
                check_range((*reads(node), output), len(self.operands))
                if self.operands[output].is_constant:
                    raise ArgumentError(f"its output, operand {output}, is a constant")
                if output in seen:
                    raise ArgumentError(f"an earlier node reads or writes operand {output}")
            seen.update(reads(node), node.outputs)

    def _chosen(self, nodes: Iterable[PadNode | int] | None) -> dict[int, PadNode]:
        if nodes is None:
            return dict(enumerate(self.nodes))
        if not isinstance(nodes, Iterable):
            raise ArgumentTypeError(f"'nodes' is {nodes!r}; it must list nodes or their positions")
        positions = {node: number for number, node in enumerate(self.nodes)}
        numbers = [positions.get(n, -1) if isinstance(n, PadNode) else n for n in nodes]
        if not all(0 <= number < len(self.nodes) for number in integers("run", "nodes", numbers)):
            raise ArgumentError(f"'nodes' must be among the graph's {len(self.nodes)} pad nodes")
        return {number: self.nodes[number] for number in sorted(numbers)}


class Model(NamedTuple):
    """All that `inspect` shows of a file."""

    main: Graph
    bodies: list[Graph]  # each branch or loop body that has pads, named for its place
    unread: list[str]  # a line for each pad that is in none of these graphs


def check_range(indices: Iterable[int], count: int) -> None:
    """Refuse an index that is not in a table of `count` operands."""
    for index in indices:
        if not 0 <= index < count:
            raise ArgumentError(f"operand index {index} is out of range; the table has {count}")


def _all_of(kind: type, name: str, entries: Any) -> tuple[Any, ...]:
    listed = tuple(entries) if isinstance(entries, Iterable) else (None,)
    if not all(isinstance(entry, kind) for entry in listed):
        raise ArgumentTypeError(f"Graph: '{name}' must be a list of {kind.__name__} objects")
    return listed
