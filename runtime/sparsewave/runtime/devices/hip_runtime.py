"""Chooses the copy of the HIP runtime that hip-python opens.

PyTorch's wheels bring a copy of their own, and one copy's streams and memory mean nothing to
another. Left alone, hip-python would open ROCm's by its absolute path.
"""

import importlib.util
import os
from pathlib import Path
from typing import Any

from rocm.bindings.util import paths

from sparsewave.runtime.devices.device import DeviceError

_RUNTIME = "amdhip64"
_default_path = paths.get_library_path


def bind() -> None:
    """Has hip-python open every library by `library_path`. Raises if two runtimes are loaded."""
    _chosen_runtime()
    paths.get_library_path = library_path


def library_path(name: str, *arguments: Any, **keywords: Any) -> bytes:
    """Returns the path of a ROCm library, such as `rocsparse`, that suits the chosen runtime."""
    if runtime := _chosen_runtime():
        found = [runtime] if name == _RUNTIME else runtime.parent.glob(f"lib{name}.so*")
        for library in sorted(found):
            return os.fsencode(library)
    return bytes(_default_path(name, *arguments, **keywords))


def _chosen_runtime() -> Path | None:
    """Returns the loaded copy, or else PyTorch's, which a later `import torch` would load."""
    lines = Path("/proc/self/maps").read_bytes().splitlines()
    files = {Path(os.fsdecode(line.split(maxsplit=5)[-1])) for line in lines}
    loaded = sorted(file for file in files if file.name.startswith(f"lib{_RUNTIME}"))
    if len(loaded) > 1:
        raise DeviceError(
            f"two HIP runtimes are loaded, {loaded[0]} and {loaded[1]}, and they cannot share "
            "streams or memory; import PyTorch before anything else that uses HIP"
        )
    if loaded:
        return loaded[0]
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        return None
    return min(Path(torch.origin).parent.glob(f"lib/lib{_RUNTIME}.so*"), default=None)
