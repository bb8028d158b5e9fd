"""Lists what tests/gpu/test_operations.py runs, to compile it for a machine without MLIR.

python -m tests.support.requests sm_90 > requests.jsonl
sparsewave-pack --chip sm_90 --requests requests.jsonl -o tests.pack
"""

import argparse
import json

from sparsewave.bundle.chips import CHIPS, Target
from tests.support.operation_cases import CASES


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("chip", choices=CHIPS)
    target = Target.of(parser.parse_args(argv).chip)
    for request in dict.fromkeys(request for case in CASES for request in case.requests(target)):
        print(json.dumps(request.to_json()))


if __name__ == "__main__":
    main()
