"""How many times over the fuzzers and the seeded generators run their cases."""

import os

SCALE = int(os.environ.get("SPARSEWAVE_FUZZ_SCALE", "1"))
