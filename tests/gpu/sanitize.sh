#!/usr/bin/env bash
# Runs every kernel family under NVIDIA's compute-sanitizer. Arguments go on to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."

families="test_matches_numpy or (float32 and (thresholds or split_rows))"
families+=" or ((skewed_matrix or even_rows) and 32) or (result_and_gradients and 64-64 and dtype0)"
families+=" or random_function or fuzz or (formats and windows) or rows_of_every"
families+=" or test_setup or test_packing or test_arithmetic or test_complex or side_by_side"
families+=" or test_linalg or tokens_are_read or test_strides or test_dropout"
# A pool, ours or PyTorch's, would hide an access that strays from one array into the next.
export PYTORCH_NO_CUDA_MEMORY_CACHING=1
for tool in memcheck racecheck; do
  compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no \
    python3 -m pytest --quiet --no-pool -m gpu tests/{fuzz,gpu,pytorch,runtime} -k "$families" "$@"
done
