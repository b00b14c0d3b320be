"""All that `inspect` shows of a file."""

from dataclasses import dataclass

from padengine.graph._graph import Graph


@dataclass(frozen=True)
class Model:
    """A file's main graph, and a graph for each branch or loop body that has pads.

    Each of `bodies` is named for its place in the model. `unread` has a line for each pad that is
    in none of these graphs.
    """

    main: Graph
    bodies: tuple[Graph, ...]
    unread: tuple[str, ...]
