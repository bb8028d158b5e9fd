"""The programs that the driver runs, and where it looks for them."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from sparsewave.bundle.llvm_tools import MissingToolError


@dataclass(frozen=True)
class ExternalProgram:
    name: str
    package: str
    """The conda-forge package that has the program."""
    flag: str
    """The flag that says where the program is."""
    place: str | None
    """That flag's value: the program, or its folder."""

    def path(self) -> Path | None:
        if self.place and not Path(self.place).is_dir():
            given = Path(self.place).absolute()
            return given if shutil.which(given) else None
        usual = [str(Path(sys.executable).parent), *os.get_exec_path()]
        for folder in map(Path, [self.place] if self.place else usual):
            # LLVM's programs are often installed under their version alone.
            versions = sorted(folder.glob(f"{self.name}-[0-9][0-9]"), reverse=True)
            for candidate in map(Path.absolute, (folder / self.name, *versions)):
                if shutil.which(candidate):
                    return candidate
        return None

    def require(self) -> Path:
        if path := self.path():
            return path
        where = f"at {self.place}" if self.place else "beside Python or on the PATH"
        raise MissingToolError(
            f"found no {self.name} {where}; install conda-forge's '{self.package}', "
            f"and say where it is with {self.flag}"
        )
