"""`check_learner`, which finds the usual mistakes in a learner before a study does."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtd.checks import InputError
from jaxtd.core.probing import describe, expect, require, require_traceable, trace
from jaxtd.core.promotion import promoting
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.engine import replay
from jaxtd.envs import Env, finite_mdp
from jaxtd.learners import Learner, Transition
from jaxtd.learners.agent import absorb
from jaxtd.learners.methods import as_given_to

_STEPS = 512
_LONGEST_EPISODE = 16


@promoting
def check_learner(learner: Learner, env: Env | None = None) -> None:
    """Raise `InputError` for the first mistake found by tracing `learner` and feeding it some experience.

    That comes from `env`: by default, a small task with numbered states and some illegal actions.

    >>> from jaxtd.learners import QLearning
    >>> check_learner(QLearning())
    """
    if not isinstance(learner, Learner):
        raise InputError(f"check_learner needs an instance of a subclass of jaxtd.Learner, not {learner!r}")
    env = _small_task() if env is None else env
    transitions = _experience(env, learner)
    try:
        require_traceable(learner)
        learner.check(env.space)
        if learner.gamma is None:
            learner = learner.replace(gamma=env.default_gamma)
        _check_signatures(learner, env.space, jax.tree.map(lambda steps: steps[0], transitions))
        _check_learning(learner, env.space, transitions)
    except (InputError, NotImplementedError) as error:
        raise InputError(f"{type(learner).__name__}: {error}") from error


def _start(learner: Learner, space: Space, rng: Rng) -> Any:
    return learner.init_with_room(space, rng, space.blank_observation(), _LONGEST_EPISODE)


class _Watcher(Learner):
    """Learns nothing, so that its run is just the behaviour policy's experience."""

    off_policy = True

    def init(self, space: Space, rng: Rng) -> Any:
        return ()

    def learn(self, state: Any, transition: Transition, rng: Rng) -> Any:
        return state

    def predict(self, state: Any, observation: Array) -> Array:
        return jnp.zeros(())


def _small_task() -> Env:
    random = np.random.default_rng(0)
    state, action = np.indices((5, 3))
    return finite_mdp(
        random.dirichlet(np.ones(6), (6, 3)),
        random.uniform(0.5, 1.5, (6, 3)) * (np.arange(6) < 5)[:, None],
        terminal_states=[5],
        gamma=0.9,
        legal_actions=np.vstack([state != action, np.ones(3, bool)]),
        afterstates=np.arange(18).reshape(6, 3) // 2,
    )


def _experience(env: Env, learner: Any) -> Transition:
    """Transitions with just the fields that a run gives `learner`. Every other episode terminates."""
    budget: dict[str, Any] = {"steps": _STEPS, "max_episode_steps": _LONGEST_EPISODE}
    t = replay(env, _Watcher(), metrics=["episodes_completed"], **budget).transitions
    terminated = t.terminated | t.truncated & (t.clock.episode % 2 == 0)
    return as_given_to(learner, t._replace(terminated=terminated, truncated=t.truncated & ~terminated))


def _check_signatures(learner: Any, space: Space, t: Transition) -> None:
    rng = Rng(jnp.zeros(2, jnp.uint32))
    state = trace("init", _start, learner, space, rng)
    require(len(jax.tree.leaves(state)), "`init` must return the state, with at least one array in it")

    def result(method: str, *arguments: Any) -> Any:
        return trace(method, lambda part, *rest: getattr(part, method)(*rest), learner, state, *arguments)

    for method, arguments in ("learn", (t, rng)), ("end_episode", ()):
        later = result(method, *arguments)
        require(
            _form(later) == _form(state),
            f"`{method}` gives the state {describe(later)} and `init` gives {describe(state)}; return the "
            "new state, with the same structure, shapes and types",
        )
    values = result("predict", t.observation)
    if learner.per_action:
        expect("`predict`", values, (space.num_actions,), "f", "a float for each action")
    else:
        expect("`predict`", values, (), "f", "one float (for action values, subclass jaxtd.Controller)")
    result("weights")
    if learner.controls:
        action = result("act", t.observation, t.legal, t.clock, rng)
        expect("`act`", action, (), "iu", "an action's number")


def _form(tree: Any) -> Any:
    return jax.tree.structure(tree), [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(tree)]


def _learn_from(learner: Any, state: Any, transitions: Transition, bits: Array) -> tuple[Array, Any]:
    """The values learned of the observations in `transitions`, and the actions chosen on the way."""

    def step(state: Any, inputs: tuple[Transition, Array]) -> tuple[Any, Any]:
        t, (acting, learning) = inputs[0], map(Rng, inputs[1])
        action = learner.act(state, t.observation, t.legal, t.clock, acting) if learner.controls else None
        return absorb(learner, state, t, learning), action

    state, actions = lax.scan(step, state, (transitions, bits))
    return lax.map(lambda observation: learner.predict(state, observation), transitions.observation), actions


def _check_learning(learner: Learner, space: Space, t: Any) -> None:
    bits = np.random.default_rng(0).integers(2**32, size=(1 + _STEPS, 2, 2), dtype=np.uint32)
    state = _start(learner, space, Rng(jnp.asarray(bits[0, 0])))
    traced = jax.jit(_learn_from).trace(learner, state, t, bits[1:])
    require(
        "random_seed" not in str(traced.jaxpr),
        "it makes a key of its own, so every step and seed would draw the same numbers; use `rng.key`",
    )
    learned = traced.lower().compile()
    values, actions = jax.device_get(learned(learner, state, t, bits[1:]))
    require(np.isfinite(values), f"its values are not finite after {_STEPS} steps; look for 0 / 0 or log 0")
    if learner.controls:
        chosen = actions[:, None] == np.arange(space.num_actions)
        require(chosen.any(axis=1), f"`act` must return an action from 0 to {space.num_actions - 1}")
        require(
            t.legal is None or t.legal[chosen],
            "`act` chose an illegal action; choose among those where `legal` is true, unless it is None",
        )

    def changes_with_gamma(t: Transition) -> bool:
        outcomes = (learned(learner.evolve(gamma=gamma), state, t, bits[1:])[0] for gamma in (0.9, 0.5))
        return not np.array_equal(*outcomes)

    elsewhere = np.roll(t.observation, 1, axis=0)
    moved = np.array(t.next_observation)
    moved[t.terminated] = elsewhere[t.terminated]
    if np.array_equal(values, learned(learner, state, t._replace(next_observation=moved), bits[1:])[0]):
        return
    # It may go into statistics. It goes into a bootstrap if γ matters even where every step terminates.
    all_end = t._replace(
        next_observation=elsewhere, terminated=np.ones(_STEPS, bool), truncated=np.zeros(_STEPS, bool)
    )
    require(
        changes_with_gamma(t) and not changes_with_gamma(all_end),
        "what it learns depends on the observation of a terminal state; bootstrap from "
        "`jnp.where(transition.terminated, 0.0, value)`",
    )
