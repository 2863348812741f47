"""Modules that only hold other modules, or parameters."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from minigrad.core.op import Tensor
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter


class _Container(Module):
    """Holds its layers as attributes, under names such as "0", which gives PyTorch's keys."""

    def _layers(self) -> dict[str, Module]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Module)}

    def _hold(self, layers: Mapping[str, Module]) -> None:
        """Hold exactly `layers`, in their order."""
        old, kind = self._layers(), type(self).__name__
        for name, layer in layers.items():
            if isinstance(layer, type) and issubclass(layer, Module):
                raise TypeError(
                    f"{kind} holds modules, and {layer.__name__} is a class. Make one, with "
                    f"brackets: {layer.__name__}(...)"
                )
            if not isinstance(layer, Module):
                raise TypeError(f"{kind} holds modules, such as nn.ReLU(), not {layer!r}")
            if (
                not isinstance(name, str)
                or "." in name
                or (hasattr(self, name) and name not in old)
            ):
                raise ValueError(f"{kind}: {name!r} must be a string with no dot that is not taken")
        for name in old:
            delattr(self, name)
        vars(self).update(layers)

    def __len__(self) -> int:
        return len(self._layers())


class _Row(_Container):
    """The list operations that ModuleList and Sequential share."""

    def _number(self, layers: Iterable[Module]) -> Self:
        """Hold `layers` under their positions. One that was given a name keeps it."""
        names = {id(layer): name for name, layer in self._layers().items() if not name.isdigit()}
        self._hold({names.pop(id(layer), str(i)): layer for i, layer in enumerate(layers)})
        return self

    def __iter__(self) -> Iterator[Module]:
        return iter(self._layers().values())

    def __getitem__(self, index: int | slice) -> Any:
        return list(self)[index]

    def __setitem__(self, index: int, module: Module) -> None:
        layers = self._layers()
        self._hold(layers | {list(layers)[index]: module})

    def __delitem__(self, index: int | slice) -> None:
        layers = list(self)
        del layers[index]
        self._number(layers)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        return self._number([*self, module])

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        return self._number([*self, *modules])

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before position `index`."""
        layers = list(self)
        layers.insert(index, module)
        return self._number(layers)


class ModuleList(_Row):
    """A list of modules. A plain list does as well; this is for code that comes from PyTorch."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self._number(() if modules is None else modules)

    def __getitem__(self, index: int | slice) -> Any:
        found = super().__getitem__(index)
        return ModuleList(found) if isinstance(index, slice) else found


class Sequential(_Row):
    """Modules that are called one after another. Pass one dict to give them names.

    >>> mg.nn.Sequential(mg.nn.Linear(4, 8), mg.nn.ReLU(), mg.nn.Linear(8, 2, bias=False))
    Sequential(
      (0): Linear(in_features=4, out_features=8)  # 40 parameters
      (1): ReLU()
      (2): Linear(in_features=8, out_features=2, bias=False)  # 16 parameters
    )  # 56 parameters
    """

    def __init__(self, *modules: Any) -> None:
        if len(modules) == 1 and isinstance(modules[0], dict):
            self._hold(modules[0])
        else:
            self._number(modules)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(list(self._layers().items())[index]))
        return super().__getitem__(index)

    def forward(self, input: Tensor) -> Tensor:
        for layer in self._layers().values():
            input = layer(input)
        return input


class ModuleDict(_Container, MutableMapping[str, Module]):
    """A dict of modules, which are its attributes too. A plain dict is found as well."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # by identity, like any module

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        self._hold(dict(modules or {}))

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers())

    def __getitem__(self, name: str) -> Module:
        return self._layers()[name]

    def __setitem__(self, name: str, module: Module) -> None:
        self._hold(self._layers() | {name: module})

    def __delitem__(self, name: str) -> None:
        layers = self._layers()
        del layers[name]
        self._hold(layers)


class ParameterList(Module):
    """A list of parameters. A plain list does as well; this is for code that comes from PyTorch."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        self.extend(() if values is None else values)

    def __iter__(self) -> Iterator[Parameter]:
        return iter([value for name, value in vars(self).items() if name.isdigit()])

    def __len__(self) -> int:
        return sum(map(str.isdigit, vars(self)))

    def __getitem__(self, index: int | slice) -> Any:
        found = list(self)[index]
        return ParameterList(found) if isinstance(index, slice) else found

    def __setitem__(self, index: int, value: Any) -> None:
        self._hold(range(len(self))[index], value)

    def _hold(self, number: int, value: Any) -> None:
        setattr(self, str(number), value if isinstance(value, Parameter) else Parameter(value))

    def append(self, value: Any) -> Self:
        """Add a parameter at the end. An array or a Variable is made one."""
        self._hold(len(self), value)
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Add parameters at the end."""
        for value in values:
            self.append(value)
        return self
