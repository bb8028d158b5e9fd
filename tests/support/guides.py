"""Follows a page of the manual as a reader would, from top to bottom."""

import re
from pathlib import Path

from tests.support.run_lines import run_pipe

ROOT = Path(__file__).parents[2]


def follow(page):
    """Runs the page's Python and SparseWave's commands in this folder, and returns how many.

    MLIR is saved under the last name that the text before it gives.
    """
    Path("examples").symlink_to(ROOT / "examples")
    text, names, count = (ROOT / page).read_text(), {}, 0
    for block in re.finditer(r"^```(mlir|python|sh)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        language, code = block.groups()
        if language == "mlir":
            Path(re.findall(r"`(\w+\.mlir)`", text[: block.start()])[-1]).write_text(code)
        elif language == "python":
            exec(code, names)
            count += 1
        else:
            for line in re.findall(r"^sparsewave-[^#\n]*", code.replace("\\\n", " "), re.MULTILINE):
                run_pipe(line)
                count += 1
    return count
