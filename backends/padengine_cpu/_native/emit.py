"""Turning the kernels into one object file that needs nothing of numba's."""

from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types

from padengine_cpu._native.entry.enter import ENTRY_FUNCTIONS
from padengine_cpu._native.machine import CPU_NAME, FEATURES
from padengine_cpu._native.machine.jit import I64, NATIVE_FUNCTIONS, call_compiled
from padengine_cpu._native.schedule import thread_pool

_FUNCTIONS = {**ENTRY_FUNCTIONS, "serve": thread_pool.serve, "spin": thread_pool.spin}
_EXPORTS = {f"padengine_{name}": function for name, function in _FUNCTIONS.items()}


def _c_function(name: str, function: Any) -> Any:
    """A module that calls `function` as C does. `cfunc`'s wrapper would need numba, for errors."""
    (compiled,) = function.overloads.values()
    context, signature = compiled.target_context, compiled.signature
    module = context.create_module(name)
    wrapper = ir.Function(module, ir.FunctionType(I64, [I64] * len(signature.args)), name)
    builder = ir.IRBuilder(wrapper.append_basic_block())
    result = call_compiled(builder, compiled, wrapper.args)
    builder.ret(I64(0) if signature.return_type is types.none else result)
    linked = llvm.parse_assembly(str(module))
    linked.link_in(llvm.parse_assembly(compiled.library.get_llvm_str()))
    return linked


def object_file() -> tuple[bytes, list[str]]:
    """The machine code, optimised as one module, and the functions that it expects of its host."""
    target = llvm.Target.from_triple(llvm.get_process_triple())
    reloc = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")  # as numba's own
    machine = target.create_target_machine(
        CPU_NAME, FEATURES, opt=3, reloc=reloc, codemodel="jitdefault", jit=True
    )
    module, *others = (_c_function(name, function) for name, function in _EXPORTS.items())
    others += [llvm.parse_assembly(f.library.get_llvm_str()) for f in NATIVE_FUNCTIONS]
    for other in others:
        module.link_in(other)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in _EXPORTS:
            value.linkage = "internal"
    for level in (1, 3):  # The first round clears away numba's checks, which hinder the second.
        options = llvm.create_pipeline_tuning_options(speed_level=level)
        options.loop_vectorization = options.slp_vectorization = level == 3
        options.loop_unrolling = level == 3
        builder = llvm.create_pass_builder(machine, options)
        builder.getModulePassManager().run(module, builder)
    names = [f.name for f in module.functions if f.is_declaration]
    imports = [name for name in names if not name.startswith("llvm.")]
    if foreign := [name for name in imports if name.startswith(("numba", "NRT"))]:
        raise RuntimeError(f"the kernels would need numba at run time, for {', '.join(foreign)}")
    return machine.emit_object(module), imports
