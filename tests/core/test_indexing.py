import jax.numpy as jnp
import pytest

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
