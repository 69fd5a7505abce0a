"""Modules of Equinox, NNX and linen as pure functions. A library is imported only for its own module."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from jaxtd.checks import InputError


class Adapter:
    """A module, or a function from a key to one, as trained arrays, fixed arrays and a call on both.

    Adapters compare by identity, so a part can hold one as static whatever is in the module.
    """

    def __init__(self, example: Any, make: Callable[[Array], Any] | None) -> None:
        self.example, self._make = example, make
        self.__name__ = type(example).__name__

    @property
    def source(self) -> Any:
        """What the user gave."""
        return self._make or self.example

    @property
    def label(self) -> str:
        """The module's class and size."""
        trained = jax.tree.leaves(self._split(self.example)[0])
        return f"{self.__name__}({sum(leaf.size for leaf in trained)} weights)"

    def arrays(self, key: Array, inputs: Any) -> tuple[Any, Any]:
        """One seed's trained arrays and fixed ones, as they start."""
        arrays = self._split(self._make(key) if self._make else self.example)
        # The example's structure serves every seed, since a new lambda inside would make a structure differ.
        return jax.tree.unflatten(jax.tree.structure(self._split(self.example)), jax.tree.leaves(arrays))

    def call(self, trained: Any, fixed: Any, inputs: Any) -> Array:
        """The module's output."""
        raise NotImplementedError

    def _split(self, module: Any) -> tuple[Any, Any]:
        raise NotImplementedError


class _Equinox(Adapter):
    def call(self, trained: Any, fixed: Any, inputs: Any) -> Array:
        import equinox

        return equinox.combine(trained, fixed, self.example)(inputs)

    def _split(self, module: Any) -> tuple[Any, Any]:
        import equinox

        return equinox.partition(equinox.filter(module, equinox.is_array), equinox.is_inexact_array)


class _NNX(Adapter):
    def __init__(self, example: Any, make: Callable[[Array], Any] | None) -> None:
        from flax import nnx

        super().__init__(nnx.clone(example), make)  # The user's own may be changed later.

    def call(self, trained: Any, fixed: Any, inputs: Any) -> Array:
        from flax import nnx

        streams = nnx.state(self.example, nnx.RngState)  # No run needs its own: to draw is to change state.
        module = nnx.merge(nnx.graphdef(self.example), trained, fixed, streams, copy=True)
        before = jax.tree.leaves(nnx.state(module))
        output = module(inputs)
        if list(map(id, jax.tree.leaves(nnx.state(module)))) != list(map(id, before)):
            raise InputError(
                f"{self.__name__} changes its own state when called, as dropout and batch norm do in "
                "training, and a value must be a function of the weights; call its .eval() first"
            )
        return output

    def _split(self, module: Any) -> tuple[Any, Any]:
        from flax import nnx

        trained, _, fixed = nnx.state(module, nnx.Param, nnx.RngState, ...)
        return trained, fixed


class _Linen(Adapter):
    @property
    def label(self) -> str:
        values = {spec.name: getattr(self.example, spec.name) for spec in dataclasses.fields(self.example)}
        sizes = [f"{name}={value}" for name, value in values.items() if _is_size(value)]
        return f"{self.__name__}({', '.join(sizes)})"

    def arrays(self, key: Array, inputs: Any) -> tuple[Any, Any]:
        variables = dict(self.example.init(key, inputs))
        return variables.pop("params", {}), variables

    def call(self, trained: Any, fixed: Any, inputs: Any) -> Array:
        return self.example.apply({"params": trained, **fixed}, inputs)


_ADAPTERS = {"equinox.": _Equinox, "flax.nnx.": _NNX, "flax.linen.": _Linen}


def is_module(value: Any) -> bool:
    """Whether `value` is a module of one of these libraries."""
    return _adapter_class(value) is not None


def adapt(name: str, value: Any) -> Adapter:
    """The adapter of a module, or of a function from a `jax.random` key to one."""
    if isinstance(value, Adapter):
        return value
    make = value if callable(value) and not isinstance(value, type) and not is_module(value) else None
    example = make(jax.random.key(0)) if make else value
    if (adapter := _adapter_class(example)) is None:
        raise InputError(
            f"{name} must be an Equinox or Flax module, or a function from a key to one, not {example!r}"
        )
    return adapter(example, make)


def _adapter_class(value: Any) -> type[Adapter] | None:
    homes = [base.__module__ for base in type(value).__mro__ if base.__name__ == "Module"]
    return next(
        (kind for prefix, kind in _ADAPTERS.items() for home in homes if home.startswith(prefix)), None
    )


def _is_size(value: Any) -> bool:
    return all(map(_is_size, value)) if isinstance(value, list | tuple) else type(value) is int
