"""The pad nodes of TFLite and ONNX models: load them, walk them and run them."""

from padengine.graph._graph import Graph
from padengine.graph._load import load
from padengine.graph._nodes import MirrorPadNode, OnnxPadNode, PadNode, Visitor
from padengine.graph._operands import Operand

__all__ = ["Graph", "MirrorPadNode", "OnnxPadNode", "Operand", "PadNode", "Visitor", "load"]
