"""A kernel's parameters, laid out as one flat list: the named ones, then any `*args`."""

import inspect
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any

from minigrad.core import spellings


class Parameters:
    """Turns any call of a kernel into a flat list of arguments, and calls the kernel with one."""

    def __init__(self, name: str, kernel: Callable[..., Any], builtin: bool) -> None:
        self.op_name, self.builtin = name, builtin
        self._signature = inspect.signature(kernel)
        declared = self._signature.parameters.values()
        if any(p.kind is Parameter.VAR_KEYWORD for p in declared):
            raise TypeError(f"{name}: a kernel cannot take **kwargs; name each parameter")
        named = [p for p in declared if p.kind is not Parameter.VAR_POSITIONAL]
        self.names = [p.name for p in named]
        self.variadic = next((p.name for p in declared if p.kind is Parameter.VAR_POSITIONAL), None)
        self._keywords = [p.name for p in named if p.kind is Parameter.KEYWORD_ONLY]
        self._positional = len(named) - len(self._keywords)
        self._positional_only = sum(p.kind is Parameter.POSITIONAL_ONLY for p in named)
        self._defaults = [p.default for p in named]
        self._kernel = kernel
        # A call with this many positional arguments is flat already.
        self.arity = -1 if self._keywords or self.variadic else len(named)
        self.call = self._call_with_keywords if self._keywords else kernel

    def flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The arguments of a call, in order and with defaults filled in."""
        flat, rest = list(args[: self._positional]), args[self._positional :]
        unused = len(kwargs)
        complete = True
        for position in range(len(flat), len(self.names)):
            name = self.names[position]
            if name in kwargs and position >= self._positional_only:
                flat.append(kwargs[name])
                unused -= 1
            else:
                flat.append(self._defaults[position])
                complete &= flat[-1] is not Parameter.empty
        if unused or not complete or (rest and not self.variadic):
            new = self.builtin and spellings.reworded(self.op_name, self.names, args, kwargs)
            if new and (len(new[0]), new[1].keys()) != (len(args), kwargs.keys()):
                return self.flatten(*new)
            try:
                self._signature.bind(*args, **kwargs)  # slow, but it words the error well
            except TypeError as error:
                raise TypeError(f"{self.op_name}: {error}") from None
        return (*flat, *rest)

    def shown_signature(self) -> inspect.Signature:
        """The kernel's. Ours lose their annotations, which say "array" where the op takes more."""
        if not self.builtin:
            return self._signature
        declared = self._signature.parameters.values()
        return inspect.Signature([p.replace(annotation=p.empty) for p in declared])

    def position(self, name: str) -> int:
        """Where the parameter `name` stands; for `*args`, where they start."""
        names = [*self.names, *filter(None, [self.variadic])]
        if name not in names:
            raise ValueError(f"{self.op_name} has no input {name!r}; it has {', '.join(names)}")
        return names.index(name)

    def declared(self, position: int) -> Parameter:
        """The parameter that takes the argument at `position`."""
        return self._signature.parameters[self.label(position).partition("[")[0]]

    def is_required(self, position: int) -> bool:
        """Whether the argument at `position` has no default."""
        return self.declared(position).default is Parameter.empty

    def label(self, position: int) -> str:
        """The name of the argument at `position`."""
        extra = position - len(self.names)
        return self.names[position] if extra < 0 else f"{self.variadic}[{extra}]"

    def labelled(self, flat: Sequence[Any]) -> dict[str, Any]:
        """The flat arguments, by name."""
        return {self.label(position): value for position, value in enumerate(flat)}

    def _call_with_keywords(self, *flat: Any) -> Any:
        positional, named = self._positional, len(self.names)
        keywords = dict(zip(self._keywords, flat[positional:named], strict=True))
        return self._kernel(*flat[:positional], *flat[named:], **keywords)
