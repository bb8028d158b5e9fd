"""Random entries become SciPy's CSR, and random layouts of them the reference's arrays."""

import numpy as np

from sparsewave import sparse
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution.indices import digest_of
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.patterns.intake import GivenEntries, GivenIndices, pattern_of
from sparsewave.runtime.patterns.pattern import Role
from sparsewave.sparse.compilation import default_source
from tests.fuzz.matrices import seeds, skewed
from tests.support.reference_planner import check_random_layouts


@seeds(6)
def test_a_random_matrix_is_sorted_transposed_and_packed(random, device):
    given = skewed(random, 1 + random.integers(2 ** random.integers([10, 18])), most=2**13)
    A, expected = sparse.upload(given, device=device), given.tocsr()
    if random.integers(2) and given.shape[1] < 5000:
        A, expected = A.T.with_values(given.data, "given"), expected.T.tocsr()
    found = A.to_scipy()
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), name)
    check_random_layouts(A, random)


@seeds(4)
def test_a_graph_is_symmetric_only_with_the_mirror_of_each_repeat(random, device):
    nodes, setup = 3 + random.integers(40), Setup(open_device(device), default_source)
    half = np.array(skewed(random, (nodes, nodes), most=2**8).coords)
    undirected = np.hstack([half, half[::-1]])
    # The place where the empty second row would have its mirror holds the third row's.
    lopsided = nodes + np.array([[0, 0, 2], [1, 2, 0]])
    cycle = random.permutation(nodes)[:3]
    extras = [undirected[:, :0], undirected[:, :1], undirected[:, -1:], [cycle, np.roll(cycle, 1)]]
    for extra in [*extras, lopsided]:
        edges = random.permutation(np.hstack([undirected, extra]), axis=1)
        entries = GivenEntries.of(*GivenIndices.of_coordinates(*edges), (nodes + 3,) * 2)
        is_symmetric = sorted(edges.T.tolist()) == sorted(edges[::-1].T.tolist())
        assert pattern_of(setup, entries, Role.GRAPH).is_known_symmetric == is_symmetric


@seeds(1)
def test_a_digest_follows_any_one_index(random, device):
    setup, count = Setup(open_device(device), default_source), 1 + random.integers(2**14)
    indices = random.integers(2**31, size=count).astype(random.choice(["i4", "i8"]))
    changed = indices.copy()
    changed[random.integers(count)] ^= 1 << random.integers(31)
    first, again, other = (digest_of(setup, setup.upload(a)) for a in (indices, indices, changed))
    assert first == again != other
