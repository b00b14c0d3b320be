"""All that `inspect` shows of a file."""

from dataclasses import dataclass

from padengine.graph._graph import Graph


@dataclass(frozen=True)
class Model:
    """The main graph, and each branch or loop body with pads as a graph named for where it is.

    `unread` has a line for each pad that is in neither.
    """

    main: Graph
    bodies: tuple[Graph, ...]
    unread: tuple[str, ...]
