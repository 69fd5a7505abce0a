import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxtd.core.compiling import compiling_for
from jaxtd.core.indexing import Store, when


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
def test_when_holds_stores_and_plain_arrays_still(outer, inner):
    def change(state):
        return state[0].set((1,), 5.0), state[1] + 1, Store(state[2].value + 1)

    start = Store(jnp.zeros(3)), jnp.zeros(()), Store(jnp.zeros(()))
    written, plain, rebuilt = when(jnp.bool_(outer), lambda s: when(jnp.bool_(inner), change, s), start)
    went = float(outer and inner)
    assert (written.value.tolist(), plain, rebuilt.value) == ([0, 5 * went, 0], went, went)


@pytest.mark.parametrize("index", [0, 1, 2, -1])
def test_a_short_row_keeps_its_bits_and_its_derivative_in_a_native_function(index):
    def moved(table, index):
        return Store(table).set((0,), Store(table).get(index)).value[0]

    table = np.random.default_rng(0).normal(size=(3, 16)).astype(np.float32)
    table[:, :3] = -0.0, np.inf, np.nan
    with compiling_for("native"):
        row = jax.jit(moved)(table, index)
        slope = jax.jit(jax.grad(lambda table, index: moved(table, index).sum()))(table, index)
    assert np.asarray(row).tobytes() == table[index].tobytes()
    np.testing.assert_array_equal(slope, np.eye(3)[index][:, None] * np.ones(16))
