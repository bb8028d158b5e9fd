"""Compiles a recipe and runs its cases, on the emulator or on a GPU."""

from dataclasses import replace
from itertools import cycle

from sparsewave.bundle.chips import Vendor
from sparsewave.bundle.pack import Pack
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.devices.emulator import EmulatorDevice
from sparsewave.runtime.emulator import needs_assembly
from sparsewave.runtime.kernels.source import KernelSource, listed_packs
from sparsewave.sparse.compilation import default_source
from tests.fuzz import dialect_cases
from tests.fuzz.planned_cases import PlannedCase

SPACES = "memory-spaces"
"""An option of the fuzzer's own: the arrays take these spaces in turn. "0" is the default one."""


def case_of(recipe, sample):
    return (PlannedCase if recipe.planned else dialect_cases.case_of)(recipe, sample)


def requests_of(recipe):
    cases = (case_of(recipe, sample) for sample in recipe.samples)
    return list(dict.fromkeys(r for case in cases for r in case.requests(recipe.target)))


def kernel_source(compile=None):
    """The packs that the environment names, and then the compiler. No cache hides its work."""

    def compile_unless_set_up(request):
        if request.operation in ("routine", "gather") and not request.options:
            return default_source().program(request)  # Every planned case needs the same ones.
        return (compile or compile_drawn)(request)

    return KernelSource([Pack(path) for path in listed_packs()], None, compile_unless_set_up)


def check(recipe, sample, source, device="emulator"):
    if device == "emulator":
        opened = EmulatorDevice(recipe.chip)
        opened.seed, opened.cohorts = sample.seed, sample.cohorts
    else:
        opened = open_device(device, recipe.chip)
    case_of(recipe, sample).check(recipe.target, opened, source=source)


def compile_drawn(request):
    # Late: a machine that runs exported cases needs no MLIR.
    from sparsewave.compiler.frontends.request import import_request, parameters_of
    from sparsewave.compiler.ir.context import new_context
    from sparsewave.compiler.pipelines.compilation import compile_function

    options, chip = {"hardware-atomics": True, **request.options}, request.target.chip
    spaces = options.pop(SPACES, "0").split()
    names = [parameter.name for parameter in parameters_of(request)]
    assembly = chip.vendor is Vendor.AMD and needs_assembly(chip.name)
    with new_context():
        module = import_request(replace(request, options=options))
        _move_arguments(module.regions[0].blocks[0].operations[0], spaces)
        return compile_function(
            module, request.name, names, request.target, options, assembly=assembly
        )


def _move_arguments(function, spaces):
    from sparsewave.compiler.ir.bindings import ir

    arguments = list(function.regions[0].blocks[0].arguments)
    arrays = [argument for argument in arguments if isinstance(argument.type, ir.MemRefType)]
    for array, space in zip(arrays, cycle(spaces)):
        if space != "0":
            old = array.type
            space = ir.Attribute.parse(space)
            array.set_type(ir.MemRefType.get(old.shape, old.element_type, old.layout, space))
    signature = ir.FunctionType.get([argument.type for argument in arguments], [])
    function.attributes["function_type"] = ir.TypeAttr.get(signature)
