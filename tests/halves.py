"""Deals the cases between two runs, so that two MLIR packages cost little more than one.

Every case runs in at least one, and every group in both. A group is a test, or a whole file in the
folders that are not about the compiler. The second run goes by the first one's reports, so it also
takes the cases that the first skipped or did not have.
"""

import hashlib
from collections import defaultdict
from xml.etree import ElementTree

_GROUPED_BY_FILE = ("tests/benchmarks/", "tests/fuzz/", "tests/released/", "tests/runtime/")


def first_half(items):
    return {item for cases in _groups(items) for item in cases[::2]}


def second_half(items, reports):
    """Returns what did not pass in the JUnit reports under that folder, or else a group's last."""
    passed = {
        f"{case.get('classname')}.{case.get('name')}"
        for report in reports.rglob("*.xml")
        for case in ElementTree.parse(report).iter("testcase")
        if all(child.tag not in ("skipped", "failure", "error") for child in case)
    }
    return {
        item
        for cases in _groups(items)
        for item in [case for case in cases if _junit_name(case) not in passed] or cases[-1:]
    }


def _groups(items):
    """Shuffles the cases, since every other one in order would give one run all of one chip."""
    groups = defaultdict(list)
    for item in sorted(items, key=lambda item: hashlib.sha256(item.nodeid.encode()).digest()):
        end = "::" if item.nodeid.startswith(_GROUPED_BY_FILE) else "["
        groups[item.nodeid.partition(end)[0]].append(item)
    return groups.values()


def _junit_name(item):
    test, bracket, case = item.nodeid.partition("[")
    return test.replace(".py::", ".").replace("::", ".").replace("/", ".") + bracket + case
