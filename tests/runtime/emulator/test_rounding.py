from fractions import Fraction

import numpy as np
import pytest

from sparsewave.runtime.emulator.isa.rounding import fma


def test_f32_fma_does_not_round_through_f64():
    # The exact result lies just under a tie, on which the nearest f64 falls.
    a, b, c = (np.float32([x]) for x in (1 + 2**-23, 2**-24 * (1 - 2**-23), 1 + 2**-23))
    assert (a.astype("f8") * b + c).astype("f4") == np.float32(1 + 2**-22)
    assert fma(a, b, c).astype("f4") == c


@pytest.mark.parametrize("scale", [0, 500, -520, -540])
@np.errstate(all="ignore")
def test_f64_fma_is_exact(scale):
    rng = np.random.default_rng(0)
    a, b = np.ldexp(rng.normal(size=(2, 1, 900)), scale)
    c = np.ldexp(
        rng.normal(size=a.shape), np.minimum(2 * scale + rng.integers(-250, 250, 900), 1000)
    )
    c[:, :300] = -(a * b)[:, :300]
    exact = [
        float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in zip(*a, *b, *c, strict=True)
    ]
    np.testing.assert_array_equal(fma(a, b, c)[0], exact)


@pytest.mark.parametrize(
    ("a", "b", "c", "expected"),
    [
        (1e308, 2.0, -1e308, 1e308),
        (1e308, 1e308, -np.inf, -np.inf),
        (1e308, 1e308, 1.0, np.inf),
        (np.inf, 0.0, 1.0, np.nan),
        (-0.0, 1.0, -0.0, -0.0),
        (0.0, 1e300, 1e-300, 1e-300),
        (-1e-300, 1e-300, 0.0, -0.0),
        (2.0, 3.0, -6.0, 0.0),
    ],
)
@np.errstate(all="ignore")
def test_f64_fma_at_the_ends_of_the_range(a, b, c, expected):
    assert repr(fma(*(np.array([[x]]) for x in (a, b, c))).item()) == repr(expected)
