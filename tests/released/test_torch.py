"""PyTorch programs of the first release, with its pickled graph and its pack."""

import pytest

from tests.released.running import STORED, run_program, upgrade_pack

pytest.importorskip("torch")


def test_the_public_names_and_a_pickled_graph_work(tmp_path):
    run_program(tmp_path, "public_torch_names.py", STORED / "graph.pickle")


def test_the_upgraded_pack_serves_training_with_no_compiler(tmp_path):
    run_program(tmp_path, "packed_training.py", pack=upgrade_pack(tmp_path))
