"""Users' own position operations, as machine code on the emulator."""

import numpy as np
import pytest

from sparsewave.bundle.chips import Target
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.compiler.dialect.syntax import parse
from sparsewave.compiler.frontends.request import import_request
from sparsewave.compiler.ir.context import new_context
from sparsewave.compiler.pipelines.compilation import compile_function
from sparsewave.compiler.pipelines.manager import run
from tests.support.launch import launch
from tests.support.operation_cases import keyed_sum_case

pytestmark = pytest.mark.parametrize("chip", ["gfx1101", "gfx942"])


@pytest.mark.parametrize(
    "schedule",
    [
        "thread-chunk-size=5",
        "thread-chunk-size=8 thread-reduction=segmented block-size=50",
        "mapping=wave block-size=192",
    ],
)
def test_keys_in_any_order_are_summed_under_every_schedule(schedule, chip):
    target, case = Target.of(chip), keyed_sum_case("f64")
    request = case.requests(target)[0]
    with new_context():
        module = import_request(request)
        run([f"schedule-sparsewave-position{{{schedule} wave-size={target.wave_size}}}"], module)
        program = compile_function(module, request.operation, ["lower", "upper", "out"], target, {})
    case.check(target, program=program)


ROLL_CALL = """
func.func @roll_call(%count: index, %out: memref<?x?xindex>) {{
  sparsewave.position_parallel %count mapping = "{mapping}" block_size = 128 {{
  ^bb0(%worker: index, %participant: index, %participants: index):
    memref.store %participants, %out[%worker, %participant] : memref<?x?xindex>
  }}
  return
}}"""


@pytest.mark.parametrize("mapping", ["thread", "wave", "block"])
def test_each_participant_of_each_worker_runs(mapping, chip):
    target = Target.of(chip)
    with new_context():
        module = parse(ROLL_CALL.format(mapping=mapping))
        program = compile_function(module, "roll_call", ["count", "out"], target, {})
    request = Request(
        "roll_call", (scalar("count", "index"), Operand("out", "index", (None, None))), target
    )
    participants = {"thread": 1, "wave": target.wave_size, "block": 128}[mapping]
    for count in (0, 131):
        out, expected = np.zeros((2, 140, 130), np.int64)
        expected[:count, :participants] = participants
        launch(request, program=program, count=count, out=out)
        np.testing.assert_array_equal(out, expected)
