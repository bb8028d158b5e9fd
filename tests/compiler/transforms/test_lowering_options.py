"""Bad options are refused even when the module is empty."""

import pytest

from sparsewave.tools import opt

CONVERT, SCHEDULE = "convert-sparsewave-to-gpu", "schedule-sparsewave-position"
BLOCK_SIZES = ["spmm", "sddmm", "row-reduction", "rowwise-map", "elementwise", "position"]
NOT_WHOLE_WAVES = "block-size must be a multiple of the wave size, 64, for the {} mapping, not 96"

REFUSALS = [
    (CONVERT, "mapping=wave", "unknown SpMV mapping 'wave'; the choices are thread-per-row, "),
    (CONVERT, "spmm-mapping=x", "unknown SpMM mapping 'x'; the choices are thread-per-output, "),
    (CONVERT, "spmv-position-reduction=x", "unknown spmv-position-reduction 'x'"),
    (CONVERT, "spmm-tile-size=0", "spmm-tile-size must be between 1 and 32, not 0"),
    (CONVERT, "spmm-tile-size=33", "spmm-tile-size must be between 1 and 32, not 33"),
    (CONVERT, "spmv-position-chunk-size=0", "spmv-position-chunk-size must be at least 1, not 0"),
    (CONVERT, "spmm-position-chunk-size=0", "spmm-position-chunk-size must be at least 1, not 0"),
    (CONVERT, "mapping=wave-per-position spmv-position-chunk-size=2", "chunk size of 1, not 2"),
    (
        CONVERT,
        "spmm-mapping=wave-per-row-tile spmm-block-size=96 wave-size=64",
        "spmm-" + NOT_WHOLE_WAVES.format("wave-per-row-tile"),
    ),
    *(
        (CONVERT, f"{job}-block-size={size}", f"{job}-block-size must be between 1 and 1024")
        for job in BLOCK_SIZES
        for size in (0, 1025)
    ),
    *(
        (name, f"mapping={mapping} block-size=96 wave-size=64", NOT_WHOLE_WAVES.format(mapping))
        for name, mapping in [
            (CONVERT, "wave-per-row"),
            (CONVERT, "block-per-row"),
            (CONVERT, "wave-per-position"),
            (SCHEDULE, "wave"),
        ]
    ),
    *(
        (name, options, message)
        for name in (CONVERT, SCHEDULE)
        for options, message in [
            ("block-size=0", "block-size must be between 1 and 1024, not 0"),
            ("block-size=1025", "block-size must be between 1 and 1024, not 1025"),
            ("wave-size=16", "wave-size must be 32 or 64, not 16"),
        ]
    ),
    (SCHEDULE, "mapping=block", "unknown mapping 'block'; the choices are thread, wave"),
    (SCHEDULE, "thread-chunk-size=0", "thread-chunk-size must be at least 1, not 0"),
    (SCHEDULE, "thread-reduction=x", "unknown thread-reduction 'x'; the choices are atomic, "),
    (SCHEDULE, "mapping=wave thread-chunk-size=2", "takes only a chunk size of 1, not 2"),
    (SCHEDULE, "mapping=wave thread-reduction=segmented", "does not take the 'segmented'"),
]


@pytest.mark.parametrize(("name", "options", "message"), REFUSALS)
def test_refuses(name, options, message, tmp_path, capfd):
    empty = tmp_path / "empty.mlir"
    empty.write_text("module {}")
    assert opt.main([str(empty), f"--{name}={options}"]) == 1
    assert message in capfd.readouterr().err
