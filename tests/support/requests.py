"""Lists what tests/gpu runs beyond the defaults, to compile it for a machine without MLIR.

python -m tests.support.requests sm_90 > requests.jsonl
sparsewave-pack --chip sm_90 --requests requests.jsonl -o tests.pack
"""

import argparse
import json

from sparsewave.bundle.chips import CHIPS, Target
from tests.support import huge_cases, view_cases
from tests.support.operation_cases import CASES


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("chip", choices=CHIPS)
    target = Target.of(parser.parse_args(argv).chip)
    requests = [request for case in CASES for request in case.requests(target)]
    requests += view_cases.requests(target)
    for request in dict.fromkeys([*requests, *huge_cases.requests(target)]):
        print(json.dumps(request.to_json()))


if __name__ == "__main__":
    main()
