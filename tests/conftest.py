import os

import jax
import matplotlib

jax.config.update("jax_numpy_rank_promotion", "raise")
matplotlib.use("Agg")

# Compiling is most of the suite's time. A sweep's native function sets its own level, and keeps it.
jax.config.update("jax_disable_most_optimizations", True)
if jax.__version_info__ < (0, 11):  # Its older code generator takes half the time.
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_use_fusion_emitters=false"
