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

from padengine._errors import ArgumentError

_MIB = 2**20
_LARGEST_READ = 4096  # Inference reads shapes, axes and the like, never weights.


def inferred(model: onnx.ModelProto) -> onnx.GraphProto | None:
    """The main graph with inferred types and no weights, or None if ONNX cannot work them out."""
    # If a program embeds Python, `sys.executable` may be that program. Do not start it again.
    if not Path(sys.executable or "").name.lower().startswith("python"):
        return None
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
        return None
    has_started, answer = child.stdout[:1], child.stdout[1:]
    if has_started and child.returncode:
        raise refusal
    return onnx.load_model_from_string(answer).graph if answer else None


def _outline(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model without its weights, or its functions: inference would expand each call."""
    main = model.graph
    outline = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    for field in ("node", "input", "output", "value_info", "sparse_initializer"):
        getattr(outline.graph, field).extend(getattr(main, field))
    for tensor in main.initializer:
        if math.prod(tensor.dims) <= _LARGEST_READ:
            outline.graph.initializer.append(tensor)
        else:
            outline.graph.initializer.add(
                name=tensor.name,
                dims=tensor.dims,
                data_type=tensor.data_type,
                data_location=onnx.TensorProto.EXTERNAL,
            )
    return outline
