"""Packages that are imported at first use: they are slow to load, and a browser may lack them."""

from functools import cache
from importlib import import_module
from typing import Any


@cache
def needed(module: str) -> Any:
    """The module, or an error that says what to install."""
    package = module.partition(".")[0]
    try:
        import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise ModuleNotFoundError(
            f"this needs {package}, which is not installed. Run `pip install {package}`, "
            f"or `%pip install {package}` in a notebook",
            name=package,
        ) from None
    return import_module(module)


@cache
def optional(module: str) -> Any:
    """The module, or None if it is not installed."""
    try:
        return needed(module)
    except ModuleNotFoundError:
        return None
