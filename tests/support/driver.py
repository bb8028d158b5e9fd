"""Runs sparsewave-compile in a folder that holds two sources."""

from sparsewave.tools.compile import main

AMD = "--target amdgcn-amd-amdhsa --chip gfx942"
NVIDIA = "--target nvptx64-nvidia-cuda --chip sm_90"
SPIRV = "--target spirv64-unknown-unknown"

SPMV_LINE = 5
SPMV = """!indices = memref<?xi32>
!floats = memref<?xf32>
func.func @spmv(%offsets: !indices, %columns: !indices, %values: !floats,
                %x: !floats, %y: !floats) {
  sparsewave.spmv %offsets, %columns, %values, %x, %y
    : !indices, !indices, !floats, !floats, !floats
  return
}
"""


class Driver:
    def __init__(self, folder, monkeypatch, capfd):
        self._capfd = capfd
        monkeypatch.chdir(folder)
        monkeypatch.delenv("BUILD_WORKING_DIRECTORY", raising=False)
        (folder / "spmv.mlir").write_text(SPMV)
        (folder / "other.mlir").write_text("\n" + SPMV.replace("@spmv", "@other"))

    def run(self, arguments, status=0):
        """Returns standard error."""
        actual = main(arguments.split())
        said = self._capfd.readouterr().err
        assert actual == status, said
        return said

    def fails(self, arguments):
        return self.run(arguments, status=1)
