"""Small TFLite and ONNX models, written with each format's own schema, and their oracles."""

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx.reference import ReferenceEvaluator


class Tflite:
    """A model under construction. `model` and `main` are the schema's objects, to be edited."""

    def __init__(self):
        self.model = schema.ModelT()
        self.model.version, self.model.description = 3, "a test model"
        self.model.operatorCodes, self.model.subgraphs = [], []
        self.model.buffers = [schema.BufferT()]
        self.main = self.subgraph("main")

    def subgraph(self, name):
        """Start a subgraph; later tensors and ops go into it."""
        self.current = graph = schema.SubGraphT()
        graph.name = name
        graph.tensors, graph.operators, graph.inputs, graph.outputs = [], [], [], []
        self.model.subgraphs.append(graph)
        return graph

    def tensor(self, name, shape, dtype, quantization=None, signature=None):
        tensor = schema.TensorT()
        tensor.name, tensor.shape, tensor.shapeSignature = name, list(shape), signature
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if quantization:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = [quantization[0]]
            tensor.quantization.zeroPoint = [quantization[1]]
        self.current.tensors.append(tensor)
        return len(self.current.tensors) - 1

    def input(self, *args, **kwargs):
        self.current.inputs.append(self.tensor(*args, **kwargs))
        return self.current.inputs[-1]

    def output(self, *args, **kwargs):
        self.current.outputs.append(self.tensor(*args, **kwargs))
        return self.current.outputs[-1]

    def constant(self, name, array, quantization=None):
        index = self.tensor(name, array.shape, array.dtype, quantization)
        self.current.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
        return index

    def op(self, kind, inputs, outputs, mode=None):
        code, op = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        op.opcodeIndex, op.inputs, op.outputs = len(self.model.operatorCodes), inputs, outputs
        if mode:
            op.builtinOptionsType = schema.BuiltinOptions.MirrorPadOptions
            op.builtinOptions = schema.MirrorPadOptionsT()
            op.builtinOptions.mode = getattr(schema.MirrorPadMode, mode.upper())
        self.model.operatorCodes.append(code)
        self.current.operators.append(op)

    def to_bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, folder):
        (path := folder / "model.tflite").write_bytes(self.to_bytes())
        return path

    def litert(self, feeds):
        """The outputs of LiteRT's reference kernels, by tensor index."""
        runner = Interpreter(
            model_content=self.to_bytes(), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
        )
        for index, array in feeds.items():
            runner.resize_tensor_input(index, array.shape, strict=True)
        runner.allocate_tensors()
        for index, array in feeds.items():
            runner.set_tensor(index, array)
        runner.invoke()
        return {index: runner.get_tensor(index) for index in self.main.outputs}


def one_tflite_pad(
    shape=(2, 3),
    widths=((1, 0), (2, 1)),
    dtype="float32",
    *,
    mode=None,
    fill=None,
    q_in=None,
    q_out=None,
    index_dtype="int32",
    signature=None,
):
    """Operand 0 is the input, 1 the output, 2 the paddings and 3 the fill."""
    m, q_out = Tflite(), q_out or q_in
    x = m.input("x", shape, dtype, q_in, signature)
    y = m.output("y", [n + sum(p) for n, p in zip(shape, widths, strict=True)], dtype, q_out)
    inputs = [x, m.constant("paddings", np.array(widths, index_dtype))]
    if fill is not None:
        inputs.append(m.constant("fill", np.array(fill, dtype), q_out))
    m.op("MIRROR_PAD" if mode else "PAD" if fill is None else "PADV2", inputs, [y], mode)
    return m


def mixed_tflite():
    """x -> PADV2 -> a -> MIRROR_PAD -> b -> RELU -> c -> PAD -> y, and a pad in subgraph 1."""
    m, q = Tflite(), (0.5, -7)
    x = m.input("x", (1, 3), "int8", q)
    a, b = m.tensor("a", (1, 6), "int8", q), m.tensor("b", (1, 9), "int8", q)
    c, y = m.tensor("c", (1, 9), "int8", q), m.output("y", (1, 12), "int8", q)
    widths = m.constant("widths", np.array([[0, 0], [1, 2]], "int32"))
    m.op("PADV2", [x, widths, m.constant("fill", np.array(5, "int8"), q)], [a])
    m.op("MIRROR_PAD", [a, widths], [b], "symmetric")
    m.op("RELU", [b], [c])
    m.op("PAD", [c, widths], [y])
    m.subgraph("body")
    inputs = [m.input("u", (2,), "float32"), m.constant("w", np.array([[1, 1]], "int32"))]
    m.op("PAD", inputs, [m.output("v", (4,), "float32")])
    return m


def onnx_model(nodes, inputs, constants=None, outputs=("y",), opset=21):
    """`inputs` maps each name to (dtype, shape), and `constants` maps each to an array."""
    helper = onnx.helper
    graph = helper.make_graph(
        nodes,
        "main",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for name, (t, shape) in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [
            onnx.numpy_helper.from_array(np.asarray(a), name)
            for name, a in (constants or {}).items()
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def one_onnx_pad(shape=(2, 3), pads=(1, 2, 0, 1), dtype="float32", mode="constant", **optional):
    """`optional` may hold `fill` and `axes`."""
    names = ["x", "pads", *(name if name in optional else "" for name in ("fill", "axes"))]
    node = onnx.helper.make_node("Pad", names if optional else names[:2], ["y"], mode=mode)
    return onnx_model([node], {"x": (dtype, shape)}, {"pads": np.array(pads, "int64"), **optional})


def mixed_onnx():
    """x -> Conv -> a -> Pad -> b -> Pad -> y, with no stated shape but that of x."""
    node = onnx.helper.make_node
    nodes = [
        node("Conv", ["x", "w"], ["a"], strides=[1, 2]),
        node("Constant", [], ["p"], value_ints=[1, 2]),
        node("Pad", ["a", "p", "fill", "axes"], ["b"], name="first"),
        node("Pad", ["b", "q"], ["y"], mode="wrap"),
    ]
    constants = {
        "w": np.ones((2, 1, 2, 2), "float32"),
        "fill": np.float32(1.5),
        "axes": [-1],
        "q": [0, 0, -1, 0, 0, 0, 2, 0],
    }
    return onnx_model(nodes, {"x": ("float32", (1, 1, 4, 6))}, constants)


def branch(nodes, output, inputs=(), constants=None):
    """The graph of an If's branch, or with `inputs` and more outputs a Loop's body."""
    return onnx_model(nodes, dict(inputs), constants, output.split()).graph


def nested_onnx():
    """A Pad in an If that is in a Loop, and one beside that If. Both read the main graph."""
    node = onnx.helper.make_node
    then = branch([node("Pad", ["x", "p"], ["t"], name="deep", mode="reflect")], "t")
    otherwise = branch([node("Identity", ["x"], ["e"])], "e")
    steps = [
        node("If", ["go"], ["chosen"], then_branch=then, else_branch=otherwise),
        node("Add", ["p", "one"], ["wider"]),
        node("Relu", ["x"], ["r"]),
        node("Pad", ["r", "wider"], ["out"], name="shallow"),
        node("Identity", ["go"], ["again"]),
    ]
    body = branch(steps, "again out", {"i": ("int64", ()), "go": ("bool", ())}, {"one": 1})
    nodes = [node("Cast", ["p32"], ["p"], to=7), node("Loop", ["n", ""], ["y"], body=body)]
    inputs = {"x": ("float32", (5,)), "n": ("int64", ())}
    return onnx_model(nodes, inputs, {"p32": np.array([0, 2], "int32")})


def save_onnx(model, folder):
    (path := folder / "model.onnx").write_bytes(model.SerializeToString())
    return path


def evaluate(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)[0]
