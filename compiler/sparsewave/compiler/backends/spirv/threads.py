"""Translates the `gpu` operations: thread ids, barriers and shuffles."""

from sparsewave.compiler.backends.llvm.builder import enumerator
from sparsewave.compiler.backends.llvm.sizes import AXES
from sparsewave.compiler.backends.spirv.grammar import (
    BuiltIn,
    Capability,
    Op,
    Semantics,
    ThreadScope,
)
from sparsewave.compiler.backends.spirv.translation import FunctionBody, Parts, translates
from sparsewave.compiler.ir.bindings import ir

_BUILT_INS = {
    "gpu.thread_id": BuiltIn.LocalInvocationId,
    "gpu.block_id": BuiltIn.WorkgroupId,
    "gpu.global_id": BuiltIn.GlobalInvocationId,
    "gpu.block_dim": BuiltIn.WorkgroupSize,
    "gpu.grid_dim": BuiltIn.NumWorkgroups,
}


@translates(*_BUILT_INS)
def _built_in(body: FunctionBody, op: ir.Operation) -> Parts:
    code, module = body.code, body.module
    axis = AXES.index(enumerator(op.attributes["dimension"], "#gpu<dim {}>", *AXES))
    if op.name == "gpu.block_dim" and body.block_size:
        return [module.constant(module.index, body.block_size[axis])]
    if op.name == "gpu.thread_id" and body.block_size and body.block_size[axis] == 1:
        return [module.constant(module.index, 0)]
    variable = module.built_in(_BUILT_INS[op.name])
    triple = code.compute(Op.Load, module.vector(module.index, len(AXES)), variable)
    return [code.compute(Op.CompositeExtract, module.index, triple, axis)]


@translates("gpu.barrier")
def _barrier(body: FunctionBody, op: ir.Operation) -> None:
    block = body.module.word(ThreadScope.Workgroup)
    memory = Semantics.WorkgroupMemory | Semantics.CrossWorkgroupMemory
    semantics = body.module.word(Semantics.SequentiallyConsistent | memory)
    body.code.do(Op.ControlBarrier, block, block, semantics)


@translates("gpu.shuffle")
def _shuffle(body: FunctionBody, op: ir.Operation) -> Parts:
    """Translates a shuffle that `index_shuffles` left: of one word, from a lane that exists."""
    module, value, lane = body.module, body.scalar(op.operands[0]), body.scalar(op.operands[1])
    module.capabilities.add(Capability.GroupNonUniformShuffle)
    wave = module.word(ThreadScope.Subgroup)
    moved = body.code.compute(Op.GroupNonUniformShuffle, value.type, wave, value, lane)
    return [moved, module.constant(module.boolean, True)]
