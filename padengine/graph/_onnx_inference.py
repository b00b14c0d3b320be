"""ONNX's shape inference, in a process of its own.

On a bad model it can use up the memory, loop for ever or crash, all inside C++: each node can
double a rank or the length of a name. Only a separate process can be given limits.
"""

import math
import os
import subprocess
import sys
from pathlib import Path

import onnx
from onnx import onnx_cpp2py_export

from padengine import ArgumentError

_MIB = 2**20
_LARGEST_READ = 4096  # Inference reads shapes, axes and the like, never weights.
_TYPED_FIELDS = ("node", "input", "output", "value_info")  # Nodes hold the subgraphs.


def infer_shapes(model: onnx.ModelProto) -> None:
    """Add to `model` the types that ONNX can work out. If it finds none, the nodes still run."""
    # If a program embeds Python, `sys.executable` may be that program. Do not start it again.
    if not Path(sys.executable or "").name.lower().startswith("python"):
        return
    request = _outline(model).SerializeToString()
    memory, seconds = 256 * _MIB + 64 * len(request), 2 + len(request) // _MIB
    limits = (memory, seconds, 4 * _MIB + 16 * len(request))
    script = Path(__file__).with_name("_inference_child.py")
    refusal = ArgumentError(
        f"its shapes are absurd: inferring them crashes, or needs over {memory // _MIB} MiB "
        f"or {seconds} s"
    )
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-S", script, onnx_cpp2py_export.__file__, *map(str, limits)],
            input=request,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": ""},  # The user's modules must not hide Python's own.
            timeout=10 * seconds,  # The child counts processor time, and the machine may be busy.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except subprocess.TimeoutExpired:
        raise refusal from None
    except OSError:
        return
    has_started, answer = child.stdout[:1], child.stdout[1:]
    if has_started and child.returncode:
        raise refusal
    if answer:
        typed = onnx.load_model_from_string(answer).graph
        for field in _TYPED_FIELDS:
            model.graph.ClearField(field)
            getattr(model.graph, field).extend(getattr(typed, field))


def _outline(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model without its weights, or its functions: inference would expand each call."""
    outline = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    for field in (*_TYPED_FIELDS, "sparse_initializer"):
        getattr(outline.graph, field).extend(getattr(model.graph, field))
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) > _LARGEST_READ:
            stub = outline.graph.initializer.add(name=tensor.name, dims=tensor.dims)
            stub.data_type, stub.data_location = tensor.data_type, onnx.TensorProto.EXTERNAL
        else:
            outline.graph.initializer.append(tensor)
    return outline
