import os
import tempfile

import jax
import matplotlib
import pytest

# Several test processes must be able to share a card, and none should touch the user's store of programs.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
if "PYTEST_XDIST_WORKER" not in os.environ:
    os.environ.setdefault("MPLCONFIGDIR", matplotlib.get_cachedir())  # Its fonts stay where they are.
    STORE = tempfile.TemporaryDirectory(prefix="jaxtd-tests-")
    os.environ["XDG_CACHE_HOME"] = STORE.name

jax.config.update("jax_numpy_rank_promotion", "raise")
matplotlib.use("Agg")


@pytest.fixture(autouse=True, scope="module")
def _compiler_effort(request):
    """Compiling is most of the suite's time, but the engine and the references get what users get."""
    path = request.path
    as_users_do = path.parent.name == "engine" or "reference" in path.stem
    jax.config.update("jax_disable_most_optimizations", not as_users_do)
