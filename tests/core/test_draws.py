import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxtd


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.integers(0, 2**32 - 1))
def test_draws_are_those_of_jax(seed, counter):
    rng = jaxtd.Rng.from_seed(seed)
    expected = jax.random.key_data(jax.random.fold_in(rng.key, np.uint32(counter)))
    np.testing.assert_array_equal(rng.fold_in(counter).bits, expected)
