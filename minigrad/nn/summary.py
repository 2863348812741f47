"""How a module prints."""

import inspect
from collections.abc import Collection, Mapping
from textwrap import indent

from minigrad.nn.parameter import Parameter


def arguments(module: object) -> str:
    """The constructor's arguments that `module` keeps as attributes, less those at the default."""
    shown = []
    for name, declared in inspect.signature(type(module).__init__).parameters.items():
        value = vars(module).get(name, declared.default)
        if value is None and declared.default is True:  # as bias=False leaves no bias
            value = False
        if isinstance(value, tuple) and value and all(isinstance(size, int) for size in value):
            is_default = value == declared.default or set(value) == {declared.default}
        else:
            is_default = not isinstance(value, int | float | str) or value == declared.default
        if not is_default:
            shown.append(f"{name}={value!r}")
    return ", ".join(shown)


def outline(
    kind: str, settings: str, children: Mapping[str, str], parameters: Collection[Parameter]
) -> str:
    """A module's repr, from those of its children."""
    if children:
        lines = [*filter(None, [settings]), *(f"({n}): {text}" for n, text in children.items())]
        settings = "\n" + indent("\n".join(lines), "  ") + "\n"
    total = sum(p.size for p in parameters)
    frozen = sum(p.size for p in parameters if not p.requires_grad)
    count = f"  # {total:,} parameter{'s' * (total != 1)}" if total else ""
    return f"{kind}({settings}){count}" + (f", {frozen:,} frozen" if frozen else "")
