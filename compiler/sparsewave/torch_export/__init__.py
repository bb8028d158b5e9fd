"""The two steps from a `torch.export` program to the text that `sparsewave-bundle` reads.

program = torch.export.export(module, inputs)
text = render_generic_torch_mlir(import_torch_program(program))
"""

from typing import Any

from sparsewave.bundle.errors import InputError, SparseWaveError

__all__ = ["import_torch_program", "render_generic_torch_mlir"]


def import_torch_program(exported_program: Any, *, function_name: str = "main") -> Any:
    """Returns `exported_program` as a module of torch-mlir's, with the function `function_name`.

    Nothing is decomposed, since SparseWave recognizes PyTorch's sparse operators by name.

        module = import_torch_program(torch.export.export(layer, inputs), function_name="layer")
    """
    try:
        from torch.export import ExportedProgram
        from torch_mlir import fx
    except ImportError as error:
        raise SparseWaveError(
            f"importing a program needs PyTorch and torch-mlir ({error}); "
            "install SparseWave with its extra torch-mlir"
        ) from None
    if not isinstance(exported_program, ExportedProgram):
        found = type(exported_program).__name__
        raise InputError(f"expected what torch.export.export returns, not a {found}")
    return fx.export_and_import(
        exported_program, output_type="raw", decomposition_table={}, func_name=function_name
    )


def render_generic_torch_mlir(module: Any) -> str:
    """Returns `module` as text in MLIR's generic form, which parses without the Torch dialect.

    Path("layer.mlir").write_text(render_generic_torch_mlir(module))
    """
    if not hasattr(module, "operation"):
        found = type(module).__name__
        raise InputError(f"expected what import_torch_program returns, not a {found}")
    return str(module.operation.get_asm(print_generic_op_form=True))
