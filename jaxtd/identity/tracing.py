"""Users' parts by what they compute: every method that a run calls, traced on unknown inputs."""

import dataclasses
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxtd.checks import InputError
from jaxtd.core.compiling import compiling_for
from jaxtd.core.probing import outline
from jaxtd.core.rng import Rng
from jaxtd.envs.family import example_of
from jaxtd.envs.questions import ask, question_of
from jaxtd.identity.bytecode import bytecode_digest
from jaxtd.identity.fields import digest, is_built_in, own_code
from jaxtd.identity.programs import program_digest
from jaxtd.learners import Transition
from jaxtd.learners.methods import CAPACITY, as_given_to, call_every_method
from jaxtd.metrics.snapshot import Episode, Snapshot
from jaxtd.schedules import Clock

_CONTEXT = jax.make_user_context()
_known: ContextVar[dict[Any, dict[str, str]] | None] = ContextVar("known", default=None)
_CLOCK: Any = jax.tree.map(np.uint32, Clock(0, 0))  # type: ignore[arg-type]
_PRESENTATION = {"better", "discounted", "companions", "estimates_values"}  # flags that change no number


def tracing_as(code: Any) -> AbstractContextManager[Any]:
    """In this context and thread, JAX reuses only what it traced for the same `code_digest`.

    Its caches look up a jitted helper or a loop's body by the function object, and miss a changed global.
    """
    return _CONTEXT(code)


@contextmanager
def while_code_stands() -> Iterator[None]:
    """Trace the same parts for their digests only once, during a call in which nobody can edit them."""
    token = _known.set({})
    try:
        yield
    finally:
        _known.reset(token)


def code_digest(env: Any, learner: Any, metrics: Sequence[Any]) -> str | None:
    """What users' own code in these parts computes just now, or `None` if there is none.

    It depends on the shapes of the leaves, which may be traced, and not on their values.
    """
    roles = role_digests(env, learner, metrics)
    return digest(roles) if roles else None


def role_digests(env: Any, learner: Any, metrics: Sequence[Any]) -> dict[str, str]:
    """A digest for each of "env", "learner" and "metric:NAME" that holds users' own code."""
    if not own_code((env, learner, tuple(metrics))):
        return {}
    env = example_of(env)
    learner = learner.evolve(gamma=env.default_gamma) if learner.gamma is None else learner
    known, leaves = _known.get(), jax.tree.leaves(parts := (env, learner, tuple(metrics)))
    if known is None:
        return _role_digests(*parts)
    if (key := (outline(parts), *map(jnp.result_type, leaves))) not in known:
        known[key] = _role_digests(*parts)
    return known[key]


def _role_digests(env: Any, learner: Any, metrics: Sequence[Any]) -> dict[str, str]:
    digests = {}
    if own_code(env):
        digests["env"] = _traced(_use_env, "env", env=env)
    if own_code(learner):
        digests["learner"] = _traced(_use_learner, "learner", env=env, learner=learner)
    for metric in sorted(filter(own_code, metrics), key=lambda metric: metric.name):
        parts = {"metric": metric, "reference": metric.reference(env, learner)}
        digests[f"metric:{metric.name}"] = _traced(_use_metric, "metric", env=env, learner=learner, **parts)
    return digests


class _Calls:
    """The results of a part's methods, inside one trace."""

    def __init__(self, part: Any) -> None:
        self.part = part
        self.results: list[Any] = []
        self.notes: list[Any] = []  # what is not in the program
        self.failed = False

    def __call__(self, method: str, *arguments: Any) -> Any:
        try:
            member = getattr(self.part, method)
            result = member(*arguments) if callable(member) else member
            leaves = [jnp.asarray(leaf) for leaf in jax.tree.leaves(result)]
        except (NotImplementedError, InputError):  # No run uses it.
            return None
        except Exception:  # If a run needs the method, the engine will say what is wrong with it.
            self.failed = True
            return None
        self.results += leaves
        self.notes.append((method, len(leaves)))
        return result


def _traced(use: Callable[..., None], role: str, **parts: Any) -> str:
    calls = _Calls(parts[role])

    def program(parts: dict[str, Any]) -> list[Any]:
        calls.part = parts[role]
        use(calls, **parts)
        return calls.results

    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(jnp.shape(leaf), jnp.result_type(leaf)), parts)
    with tracing_as(object()), compiling_for("cpu"):  # One target, so that every device agrees.
        jaxpr = jax.make_jaxpr(program)(shapes)
    names = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(parts)]
    untraced = bytecode_digest(shapes[role]) if calls.failed else None
    return digest(program_digest(jaxpr, names), calls.notes, untraced, _flags(parts[role]))


def _use_env(call: _Calls, env: Any) -> None:
    for fact in "default_gamma", "default_time_limit", "continuing":
        call(fact)
    if (space := call("space")) is not None:
        call.notes += [
            (name, size) for name, size in sorted(vars(space).items()) if isinstance(size, int) and size
        ]
    state, rng = _unknown("state", call("reset", _rng())), _rng("later")
    action = _unknown("action", 0)
    if (outcome := call("step", state, action, rng)) is not None:
        call.results += ask(env, state, action, outcome, rng) or ()
    call("restart", state, rng)
    call("observe", state)
    call("legal", state)
    for behaviour in False, True:
        call("policy", state, behaviour)
        call("follow", state, rng, behaviour)


def _use_learner(call: _Calls, env: Any, learner: Any) -> None:
    t, rng, index = _transition(env, learner), _rng("later"), _unknown("index", 0)
    state = _unknown("state", call("init_with_room", env.space, _rng(), t.observation, CAPACITY))
    call_every_method(call, learner, env.space, state, t, rng, index)


def _use_metric(call: _Calls, env: Any, learner: Any, metric: Any, reference: Any) -> None:
    def start() -> tuple[Any, Any]:
        env_state = env.reset(_rng())
        return learner.init_with_room(env.space, _rng(), env.observe(env_state), CAPACITY), env_state

    episode = Episode._make(0 if name in ("length", "first_action") else 0.0 for name in Episode._fields)
    fields: dict[str, Any] = {"last_episode": episode, "episode": episode, "clock": _CLOCK}
    fields |= {"total_reward": 0.0, "recent_reward": 0.0, "recent_steps": 0.0}
    fields |= zip(("state", "env_state"), jax.eval_shape(start), strict=True)
    snapshot = Snapshot(env, learner, **{name: _unknown(name, like) for name, like in fields.items()})
    snapshot = snapshot._replace(rng=_rng("metric"))
    prepared = _unknown("prepared", call("prepare", snapshot, reference))
    if metric.sums_steps:
        term = call("each_step", snapshot, _transition(env, learner), prepared)
        snapshot = snapshot._replace(summed=_unknown("summed", term))
    call("measure", snapshot, prepared)


def _transition(env: Any, learner: Any) -> Transition:
    """Unknowns in just the fields that a run gives this learner."""

    def seen() -> tuple[Any, Any]:
        state = env.reset(_rng())
        return env.observe(state), env.legal(state)

    observation, legal = jax.eval_shape(seen)
    like = {"observation": observation, "next_observation": observation, "legal": legal, "next_legal": legal}
    like |= {"action": 0, "reward": 0.0, "terminated": False, "truncated": False, "clock": _CLOCK}
    like |= {"next_action": 0, "target_probability": 0.0, "ratio": 0.0}
    like |= {"next_policy": np.zeros(env.space.num_actions)}
    if question_of(env) is not None:
        like |= {"cumulant": 0.0, "discount": 0.0, "interest": 0.0}
    return as_given_to(learner, Transition(**{name: _unknown(name, value) for name, value in like.items()}))


def _rng(name: str = "first") -> Rng:
    return Rng(_unknown(name, np.zeros(2, np.uint32)))


def _unknown(name: str, like: Any) -> Any:
    """Traced values with the shapes of `like`, which the digest tells from all others by `name`."""
    leaves, structure = jax.tree.flatten(like)
    tags = [np.uint32(zlib.crc32(f"{name}{index}".encode())) for index in range(len(leaves))]
    blanks = [jnp.zeros(jnp.shape(leaf), jnp.result_type(leaf)) for leaf in leaves]
    return jax.tree.unflatten(
        structure, [jax.lax.optimization_barrier(pair)[0] for pair in zip(blanks, tags, strict=True)]
    )


def _flags(part: Any) -> list[tuple[str, str]]:
    """The class flags, such as `off_policy`, that differ from those of the built-in base."""
    base: Any = next(filter(is_built_in, type(part).__mro__))
    flags = (
        base.__dataclass_fields__.keys() - {spec.name for spec in dataclasses.fields(base)} - _PRESENTATION
    )
    values = ((name, getattr(part, name, None)) for name in sorted(flags))
    return [(name, bytecode_digest(value)) for name, value in values if value != getattr(base, name, None)]
