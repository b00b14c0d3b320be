"""The pad nodes of TFLite and ONNX models: load them, walk them and run them.

`load` reads a file into a `Graph`, which holds a table of operands and the pad nodes that refer
to them by index. `Graph.run` runs those nodes on the active backend, and a `Visitor` walks them.
The model's other ops are counted and never run.
"""

from padengine.graph._graph import Graph
from padengine.graph._load import load
from padengine.graph._nodes import MirrorPadNode, OnnxPadNode, PadNode, Visitor
from padengine.graph._operands import Operand

__all__ = ["Graph", "MirrorPadNode", "OnnxPadNode", "Operand", "PadNode", "Visitor", "load"]
