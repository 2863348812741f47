"""PyTorch's and JAX's own backward. Neither is imported: whoever has their arrays has done that."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from minigrad.check.arguments import argument_names, leaf_names
from minigrad.check.outside import Outside
from minigrad.check.stillness import dice_of, named_by
from minigrad.core.dtypes import FLOAT64, is_float
from minigrad.core.trees import leaves, rebuild
from minigrad.kernels.types import Array, DType


class _Torch:
    def __init__(self, f: Any, params: Any, dtype: DType) -> None:
        self.torch = torch = sys.modules["torch"]
        self.dtype = getattr(torch, dtype.name)
        self.dice = [partial(torch.set_rng_state, torch.get_rng_state())]
        named = params.named_parameters() if hasattr(params, "named_parameters") else params
        named = named.items() if isinstance(named, dict) else [named] if self.owns(named) else named
        pairs = [p if isinstance(p, tuple) else (f"params[{n}]", p) for n, p in enumerate(named)]
        distinct = {id(param): (name, param) for name, param in pairs if param.requires_grad}
        self.params = dict(distinct.values())
        modules = [x for x in (f, params) if isinstance(x, torch.nn.Module)]
        held = [x for module in modules for x in (*module.parameters(), *module.buffers())]
        self._held = {id(x): x for x in (*held, *self.params.values())}.values()
        reached = [x for x in (*modules, *named_by(f)) if isinstance(x, torch.nn.Module)]
        self._buffers = [
            (part, name, buffer)
            for module in reached
            for part in module.modules()
            for name, buffer in part.named_buffers(recurse=False)
            if not torch.nn.parameter.is_lazy(buffer)
        ]

    def owns(self, value: Any) -> bool:
        return isinstance(value, self.torch.Tensor)

    def is_float(self, value: Any) -> bool:
        return self.owns(value) and value.is_floating_point()

    def checked(self, given: list[Any]) -> list[int]:
        """As in PyTorch's own check, those that require it; but if none does, all floats."""
        floats = [place for place, x in enumerate(given) if self.is_float(x)]
        return [p for p in floats if given[p].requires_grad] or ([] if self.params else floats)

    def plain(self, x: Any) -> Array:
        x = x.detach().cpu().to_dense().resolve_neg()
        return (x.float() if x.is_floating_point() and x.itemsize < 4 else x).numpy().copy()

    def constant(self, x: Any) -> Any:
        return x.detach().to(self.dtype if x.is_floating_point() else x.dtype, copy=True)

    def variable(self, array: Array, like: Any) -> Any:
        x = self.torch.tensor(array, dtype=self.dtype, device=getattr(like, "device", None))
        if any(like is param for param in self.params.values()):
            like.data = x
            return like
        return x.requires_grad_()

    def passed(self, x: Any) -> Any:
        return x.clone()  # so that it may be changed in place

    @contextmanager
    def running(self) -> Iterator[None]:
        """A module works on copies in the check's dtype."""
        before = [(x, x.data) for x in (*self._held, *[x for *_, x in self._buffers])]
        attributes = {module: dict(vars(module)) for module, *_ in self._buffers}
        try:
            for *_, x in self._buffers:
                x.data = x.data.clone()
            for x in self._held:
                x.data = self.constant(x)
            with self.torch.enable_grad():
                yield
        finally:
            for x, data in before:
                x.data = data
            for module, name, x in self._buffers:
                if getattr(module, name) is not x:  # and with it goes a cache's length or flag
                    vars(module).update(attributes[module])
                    setattr(module, name, x)

    def vjp(self, g: Any, xs: list[Any], seeds: list[Any], again: bool) -> list[Any]:
        pairs = [(y, self.torch.as_tensor(s).to(y)) for y, s in zip(g(xs), seeds, strict=True)]
        pairs = [(y, seed) for y, seed in pairs if y.requires_grad]
        if not pairs:
            return [self.torch.zeros_like(x) for x in xs]
        ys, seeds = map(list, zip(*pairs, strict=True))
        grad = self.torch.autograd.grad
        return list(grad(ys, xs, seeds, create_graph=again, materialize_grads=True))


class _Jax:
    def __init__(self, f: Any, params: Any, dtype: DType) -> None:
        self.jax, self.dtype, self.dice, self.params = sys.modules["jax"], dtype, [], {}  # type: ignore[var-annotated]
        if params:
            raise TypeError("gradcheck: a JAX function takes its parameters as inputs")

    def owns(self, value: Any) -> bool:
        return isinstance(value, self.jax.Array)

    def is_float(self, value: Any) -> bool:
        dtype = getattr(value, "dtype", None)  # that of a random key is not NumPy's
        return isinstance(dtype, np.dtype) and is_float(dtype)

    def checked(self, given: list[Any]) -> list[int]:
        return [place for place, x in enumerate(given) if self.is_float(x)]

    def plain(self, x: Any) -> Array:
        return np.array(x)

    def constant(self, x: Any) -> Any:
        return x

    passed = constant

    def variable(self, array: Array, like: Any) -> Any:
        return self.jax.numpy.asarray(array, self.dtype)

    def running(self) -> Any:
        if self.dtype != FLOAT64:
            return nullcontext()
        return (self.jax if hasattr(self.jax, "enable_x64") else self.jax.experimental).enable_x64(
            True
        )

    def vjp(self, g: Any, xs: list[Any], seeds: list[Any], again: bool) -> list[Any]:
        ys, pullback = self.jax.vjp(g, list(xs))
        cast = self.jax.numpy.asarray
        return pullback([cast(seed, y.dtype) for y, seed in zip(ys, seeds, strict=True)])[0]


@dataclass
class _InLibrary(Outside):
    library: Any = field(kw_only=True)
    function: Callable[..., list[Any]] = field(kw_only=True)  # on a list of the library's arrays
    likes: list[Any] = field(kw_only=True)

    def __post_init__(self) -> None:
        self.body, self.pull = self._value, self._pull

    def _variables(self, point: Sequence[Array]) -> list[Any]:
        return [self.library.variable(*pair) for pair in zip(point, self.likes, strict=True)]

    def _value(self, point: Any, _: Any = None) -> list[Array]:
        with self.library.running():
            return [self.library.plain(y) for y in self.function(self._variables(point))]

    def _pull(self, point: Sequence[Array], seeds: list[Array]) -> list[Any]:
        with self.library.running():
            found = self.library.vjp(self.function, self._variables(point), seeds, False)
            return [self.library.plain(gradient) for gradient in found]

    def derivative(self) -> "_InLibrary":
        count, random = len(self.point), np.random.default_rng(1)
        seeds = [random.uniform(0.5, 1.5, y.shape) for y in self.run(self.point).outputs]
        return replace(
            self,
            point=[*self.point, *seeds],
            names=[*self.names, *["g"] * len(seeds)],
            function=lambda xs: self.library.vjp(self.function, xs[:count], xs[count:], True),
            likes=[*self.likes, *[None] * len(seeds)],
        )


def library_of(inputs: Any, params: Any) -> Any:
    """The class for the library whose arrays or parameters these are, or None."""
    given = [*leaves(inputs), *leaves(params)]
    if "torch" in sys.modules:
        torch = sys.modules["torch"]
        if any(isinstance(x, torch.Tensor | torch.nn.Module) for x in given):
            return _Torch
    is_jax = "jax" in sys.modules and any(isinstance(x, sys.modules["jax"].Array) for x in given)
    return _Jax if is_jax else None


def _is_complex(value: Any) -> bool:
    return "complex" in str(getattr(value, "dtype", ""))


def in_library(
    kind: Any, f: Callable[..., Any], inputs: Sequence[Any], params: Any, dtype: DType
) -> Outside:
    """The subject for a function of a library's arrays."""
    library, given = kind(f, params, dtype), leaves(inputs)
    of_params = set(map(id, library.params.values()))  # an input may be one of them too
    places = [place for place in library.checked(given) if id(given[place]) not in of_params]
    names = argument_names(getattr(f, "forward", f), len(inputs))
    labels = [x for tree, name in zip(inputs, names, strict=True) for x in leaf_names(tree, name)]
    likes = [*[given[place] for place in places], *library.params.values()]
    if not likes:
        raise ValueError("gradcheck: there is nothing to check; pass float inputs, or params")

    def function(xs: list[Any]) -> list[Any]:
        passed = [
            library.constant(x) if library.owns(x) and id(x) not in of_params else x for x in given
        ]
        for place, x in zip(places, xs, strict=False):
            passed[place] = library.passed(x)
        results = leaves(f(*rebuild(inputs, passed)))
        parts = [p for y in results for p in ([y.real, y.imag] if _is_complex(y) else [y])]
        if floats := list(filter(library.is_float, parts)):
            return floats
        raise TypeError("gradcheck: the function must return at least one array of floats")

    notes = [
        f"{label} {'is complex' if _is_complex(x) else 'does not require grad'}, "
        "so it was not checked"
        for place, (label, x) in enumerate(zip(labels, given, strict=True))
        if (library.is_float(x) or _is_complex(x))
        and place not in places
        and id(x) not in of_params
    ]
    return _InLibrary(
        function,  # type: ignore[arg-type]
        [library.plain(x).astype(dtype).astype(FLOAT64) for x in likes],
        [*[labels[place] for place in places], *library.params],
        dice_of(f) + library.dice,
        dtype,
        notes,
        arguments=inputs,
        pull=list,
        library=library,
        function=function,
        likes=likes,
    )
