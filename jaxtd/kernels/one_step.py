"""TD errors of one transition.

Names that end in `_tm1` belong to the state that was left, and those in `_t` to the reward and the state
that was reached. `discount_t` is γ, or 0 at termination. At a time limit it stays γ, and the values are
those of the episode's true last state.
"""

from jax import Array
from jax.typing import ArrayLike

from jaxtd.kernels.backups import action_value, as_target, finite_if_unused, td_target
from jaxtd.kernels.policies import expected_value, max_value
from jaxtd.kernels.shapes import shapes

_TRANSITION = {"q_tm1": "A", "a_tm1": "int", "r_t": "", "discount_t": ""}


@shapes(v_tm1="", r_t="", discount_t="", v_t="")
def td_learning(
    v_tm1: ArrayLike,
    r_t: ArrayLike,
    discount_t: ArrayLike,
    v_t: ArrayLike,
    stop_target_gradients: bool = True,
) -> Array:
    """r + γ v(s′) − v(s), from scalars.

    >>> float(td_learning(1.0, -1, 0.5, 8.0))
    2.0
    """
    return as_target(td_target(r_t, discount_t, v_t), stop_target_gradients) - v_tm1


@shapes(**_TRANSITION, q_t="B", a_t="int")
def sarsa(
    q_tm1: Array,
    a_tm1: ArrayLike,
    r_t: ArrayLike,
    discount_t: ArrayLike,
    q_t: Array,
    a_t: ArrayLike,
    stop_target_gradients: bool = True,
) -> Array:
    """r + γ q(s′, a′) − q(s, a), from each state's action values [A]."""
    return td_learning(
        action_value(q_tm1, a_tm1), r_t, discount_t, action_value(q_t, a_t), stop_target_gradients
    )


@shapes(**_TRANSITION, q_t="B")
def q_learning(
    q_tm1: Array,
    a_tm1: ArrayLike,
    r_t: ArrayLike,
    discount_t: ArrayLike,
    q_t: Array,
    stop_target_gradients: bool = True,
) -> Array:
    """r + γ maxₐ′ q(s′, a′) − q(s, a), from each state's action values [A]."""
    return td_learning(action_value(q_tm1, a_tm1), r_t, discount_t, max_value(q_t), stop_target_gradients)


@shapes(**_TRANSITION, q_t="B", probs_a_t="B")
def expected_sarsa(
    q_tm1: Array,
    a_tm1: ArrayLike,
    r_t: ArrayLike,
    discount_t: ArrayLike,
    q_t: Array,
    probs_a_t: Array,
    stop_target_gradients: bool = True,
) -> Array:
    """r + γ Σₐ′ π(a′ | s′) q(s′, a′) − q(s, a), where `probs_a_t` [A] is π(· | s′)."""
    v_t = expected_value(finite_if_unused(q_t, discount_t), finite_if_unused(probs_a_t, discount_t))
    return td_learning(action_value(q_tm1, a_tm1), r_t, discount_t, v_t, stop_target_gradients)


@shapes(**_TRANSITION, q_t_value="B", q_t_selector="B")
def double_q_learning(
    q_tm1: Array,
    a_tm1: ArrayLike,
    r_t: ArrayLike,
    discount_t: ArrayLike,
    q_t_value: Array,
    q_t_selector: Array,
    stop_target_gradients: bool = True,
) -> Array:
    """SARSA's error on `q_t_value` [A], for the first action that is best by `q_t_selector` [A]."""
    return sarsa(q_tm1, a_tm1, r_t, discount_t, q_t_value, q_t_selector.argmax(), stop_target_gradients)
