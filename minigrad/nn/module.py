"""Module: the base class of layers and models."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar

from minigrad.array.habits import check_device, is_device
from minigrad.autodiff.gradient_hooks import Handle
from minigrad.autodiff.in_place import changes_in_place
from minigrad.autodiff.leaks import call_hook
from minigrad.autodiff.reach import is_traced
from minigrad.autodiff.unrecorded import copied_out
from minigrad.autodiff.variable import Variable
from minigrad.autodiff.views import ARRAY
from minigrad.core import dtypes
from minigrad.core.errors import warn
from minigrad.core.frames import as_callback
from minigrad.core.undo import Writes
from minigrad.core.watchers import watchers
from minigrad.kernels.types import Array, DType
from minigrad.nn import loading, summary
from minigrad.nn.arguments import check_settings, float_dtype
from minigrad.nn.parameter import Parameter
from minigrad.nn.whereabouts import name_the_layer

T = TypeVar("T")


class Module:
    """A function with parameters. Set them, and any layers, as attributes, and write `forward`.

    Layers and parameters inside plain lists, tuples and dicts are found too.

    >>> class Scale(mg.nn.Module):
    ...     def __init__(self):
    ...         self.factor = mg.nn.Parameter([2.0, 3.0])
    ...     def forward(self, x):
    ...         return x * self.factor
    >>> model = Scale()
    >>> model(10.0).data
    array([20., 30.])
    >>> model.state_dict()
    {'factor': array([2., 3.])}
    """

    # A module's attributes are its only registry, so there is nothing for __init__ to set up.
    training = True
    _buffers: Mapping[str, bool] = {}  # whether each is persistent; replaced, never changed
    _hooks: tuple[dict[object, Any], dict[object, Any]] | None = None  # before and after forward

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        check_settings(cls, args, kwargs)
        return super().__new__(cls)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if self._hooks is None:
                return self.forward(*args, **kwargs)
            for hook in list(self._hooks[0].values()):
                new = call_hook(hook, self, args)
                args = args if new is None else new if isinstance(new, tuple) else (new,)
            output = self.forward(*args, **kwargs)
            for hook in list(self._hooks[1].values()):
                # A hook may keep what it sees, and `functional_call` takes a weight's value back.
                seen = output._frozen() if isinstance(output, Parameter) else output
                new = call_hook(hook, self, args, seen)
                output = output if new is None else new
            return output
        except (IndexError, TypeError, ValueError) as error:
            name_the_layer(error, self)
            raise

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args)` before each `forward`. A result replaces the arguments."""
        self._hooks = self._hooks or ({}, {})
        return Handle.adding(hook, self._hooks[0])

    def register_forward_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args, output)` after each `forward`. A result replaces the output."""
        self._hooks = self._hooks or ({}, {})
        return Handle.adding(hook, self._hooks[1])

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What calling the module computes."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def _under(self, transform: Callable[..., Any], *options: Any) -> Module:
        return Transformed(self, transform, options)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._buffers:
            value = _as_buffer(name, value)
        elif isinstance(value, Parameter):
            value.name = value.name or name
        elif value is not None and isinstance(vars(self).get(name), Parameter):
            raise TypeError(
                f"{name!r} is a Parameter, and a {type(value).__name__} in its place would not be "
                f"trained. Assign the values to {name}.data, or wrap them in nn.Parameter"
            )
        for watcher in watchers(Writes):
            watcher.attributes.keep(self, name)
        super().__setattr__(name, value)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Add an untracked Variable that is not trained, but is saved if `persistent`."""
        if not name or "." in name or (hasattr(self, name) and name not in self._buffers):
            raise ValueError(f"register_buffer: the name {name!r} is taken, empty or has a dot")
        buffer = _as_buffer(name, tensor)
        self._buffers = {**self._buffers, name: persistent}
        vars(self)[name] = buffer

    # What is inside

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly inside this one, each once, with their names."""
        return _distinct(self._members(Module))

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        """This module and all those inside it, each once, with their dotted names."""
        return _distinct((prefix[:-1], module) for prefix, module in self._walk())

    def named_parameters(self, *, recurse: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Each parameter with its dotted name. Tied ones come once, under their first name."""
        return _distinct(
            (prefix + name, parameter)
            for prefix, module in (self._walk() if recurse else [("", self)])
            for name, parameter in module._own_parameters()
        )

    def named_buffers(self) -> Iterator[tuple[str, Variable]]:
        """Each buffer with its dotted name."""
        return _distinct(
            (prefix + name, buffer)
            for prefix, module in self._walk()
            for name, buffer in module._own_buffers()
        )

    def children(self) -> Iterator[Module]:
        """The modules directly inside this one."""
        return (module for _, module in self.named_children())

    def modules(self) -> Iterator[Module]:
        """This module and all those inside it."""
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, to hand to an optimizer."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self) -> Iterator[Variable]:
        """The buffers."""
        return (buffer for _, buffer in self.named_buffers())

    def _members(self, kind: type[T]) -> Iterator[tuple[str, T]]:
        return _search(vars(self).items(), kind, "", ())

    def _walk(self, prefix: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Module]]:
        """Each module under every name that it has, but never round a circle."""
        yield prefix, self
        above = (*above, id(self))
        for name, child in self._members(Module):
            if id(child) not in above:
                yield from child._walk(f"{prefix}{name}.", above)

    def _own_parameters(self) -> Iterator[tuple[str, Parameter]]:
        for name, variable in self._members(Variable):
            if isinstance(variable, Parameter):
                yield name, variable
            elif variable.requires_grad and variable.is_leaf and variable._slot:
                raise TypeError(
                    f"{type(self).__name__}.{name} is a tracked Variable but not a Parameter, so "
                    "it would be neither trained nor saved. Make it an nn.Parameter, or if it is a "
                    "constant, use register_buffer or detach()"
                )

    def _own_buffers(self) -> Iterator[tuple[str, Variable]]:
        held = vars(self)
        return ((name, held[name]) for name in self._buffers if held.get(name) is not None)

    def _held_parameters(self) -> set[Parameter]:
        """The parameters, with no complaint about a stray Variable such as a remembered input."""
        return {p for _, module in self._walk() for _, p in module._members(Parameter)}

    # Changing everything inside

    def train(self, mode: bool = True) -> Self:
        """Set `training` throughout, which switches dropout and batch statistics on or off."""
        if not isinstance(mode, bool):
            raise TypeError(f"train: mode must be True or False, not {type(mode).__name__}")
        self.training = mode
        for child in self.children():
            if all(module is not self for module in child.modules()):
                child.train(mode)  # which it may have overridden, to stay frozen
            else:  # it refers back to this module, so recursion would never end
                for module in child.modules():
                    module.training = mode
        return self

    def eval(self) -> Self:
        """`train(False)`. Ops are still recorded; `no_grad` stops that."""
        return self.train(False)

    def zero_grad(self) -> None:
        """Set every parameter's `.grad` to None."""
        for parameter in self._held_parameters():
            parameter.grad = None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreeze or freeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` once on every module, children before their parents."""
        seen: set[int] = set()

        def visit(module: Module) -> None:
            if id(module) not in seen:
                seen.add(id(module))
                for child in list(module.children()):
                    visit(child)
                as_callback(fn, module)

        visit(self)
        return self

    def to(self, dtype: Any = None, device: Any = None) -> Self:
        """Convert the float parameters and buffers, in place. The only device is "cpu"."""
        dtype, device = (device, dtype) if is_device(dtype) else (dtype, device)
        check_device(device)
        if dtype is None:
            return self
        dtype = float_dtype(dtype)
        for variable in [*self.parameters(), *self.buffers()]:
            if dtypes.is_float(variable.dtype) and variable.dtype != dtype:
                _convert(variable, dtype)
        return self

    def float(self) -> Self:
        """`to("float32")`."""
        return self.to("float32")

    def double(self) -> Self:
        """`to("float64")`."""
        return self.to("float64")

    def half(self) -> Self:
        """`to("float16")`."""
        return self.to("float16")

    # Saving and showing

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters and persistent buffers, under PyTorch's names."""
        return {
            name: copied_out(variable, "a state dict").copy()
            for name, variable in self._state().items()
        }

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> loading.UnmatchedKeys:
        """Copy values in, or list everything that does not fit and change nothing.

        Without `strict`, missing and unexpected keys are returned, and are no error.
        """
        return loading.load_into(self._state(), state_dict, strict)

    def _state(self, everything: bool = False) -> dict[str, Variable]:
        state: dict[str, Variable] = {}
        for prefix, module in self._walk():
            if not everything:
                _check_overrides(module, is_inner=bool(prefix))
            saved = [
                (name, b)
                for name, b in module._own_buffers()
                if everything or module._buffers[name]
            ]
            for name, variable in [*module._own_parameters(), *saved]:
                if state.setdefault(prefix + name, variable) is not variable:
                    raise ValueError(f"two values are both named {prefix + name!r}; rename one")
        return state

    def extra_repr(self) -> str:
        """What the repr shows in brackets: by default, the arguments kept as attributes."""
        return summary.arguments(self)

    def __repr__(self) -> str:
        return self._describe(())

    def _describe(self, above: tuple[int, ...]) -> str:
        above = (*above, id(self))
        children = {
            name: child._describe(above)
            for name, child in self._members(Module)
            if id(child) not in above
        }
        return summary.outline(
            type(self).__name__, self.extra_repr(), children, self._held_parameters()
        )


class Transformed(Module):
    """What `vmap` or `recompute` makes of a module. Its weights keep the names that they had."""

    def __init__(self, module: Module, transform: Any, options: tuple[Any, ...]) -> None:
        self.module, self.transform, self.options = module, transform, options

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.transform(self.module.__call__, *self.options)(*args, **kwargs)

    def extra_repr(self) -> str:
        return str(self.transform.__name__)

    def _walk(self, prefix: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Module]]:
        yield prefix, self
        if id(self.module) not in above:
            yield from self.module._walk(prefix, (*above, id(self)))


_CONTAINERS = (dict, list, tuple, deque, set, frozenset)


def _search(
    items: Iterable[tuple[Any, Any]], kind: type[T], prefix: str, above: tuple[int, ...]
) -> Iterator[tuple[str, T]]:
    """The values of `kind` among `items`, or at any depth of containers, with dotted names."""
    for key, value in items:
        if isinstance(value, kind):
            yield f"{prefix}{key}", value
        elif isinstance(value, _CONTAINERS) and id(value) not in above:
            inside = value.items() if isinstance(value, dict) else enumerate(value)
            for found in _search(inside, kind, f"{prefix}{key}.", (*above, id(value))):
                if isinstance(value, set | frozenset):
                    raise TypeError(f"{prefix}{key} is a set, which has no order; use a list")
                yield found


def _check_overrides(module: Module, is_inner: bool) -> None:
    """Warn of methods that PyTorch would call to save a module, and minigrad does not."""
    kind = type(module)
    hooks = ("get_extra_state", "_save_to_state_dict", "_load_from_state_dict")
    ignored = [name for name in hooks if hasattr(kind, name)]
    if is_inner and kind.state_dict is not Module.state_dict:
        ignored.append("state_dict")
    if ignored:
        warn(
            f"{kind.__name__}.{ignored[0]} is not called here, so what it adds is neither saved "
            "nor loaded. Keep that state with register_buffer"
        )


def _distinct(named: Iterable[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    first: dict[int, tuple[str, T]] = {}
    for name, value in named:
        first.setdefault(id(value), (name, value))
    return iter(first.values())


def _convert(leaf: Variable, dtype: DType) -> None:
    """Change the dtype of `leaf`. It keeps its entry, so that a tape in progress still finds it."""
    gradient = leaf.grad
    leaf._value, leaf._lent = dtypes.cast(leaf._contents(), dtype), False
    if leaf._grad_entry and leaf._slot:
        leaf._grad_entry.dtype, leaf._slot.dtype = dtypes.working_dtype(dtype), dtype
        leaf._slot.set(None if gradient is None else dtypes.cast(gradient, dtype))


def _as_buffer(name: str, value: Any) -> Variable | None:
    if not isinstance(value, Variable):
        return None if value is None else Variable(value, False, name=name)
    if isinstance(value, Parameter) or not value.is_leaf:
        raise TypeError(
            f"{name!r} is a buffer, which passes on no gradient. Give it detach() of this value"
        )
    if is_traced(value):
        warn(f"{name!r} is a buffer, so no gradient comes back from it. Give it detach() of this")
    buffer = value if changes_in_place(value) and not value.requires_grad else value.detach()
    buffer._source = buffer._source or ARRAY  # so `+=` changes it in place, also with no axes
    return buffer
