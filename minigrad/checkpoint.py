"""Saving and loading nested state as a safetensors file. Nothing in a file is ever executed.

The arrays are the file's tensors. Everything else is a JSON outline in its metadata, which refers
to the tensors by name. docs/checkpoints.md specifies the format.
"""

import json
import math
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.autodiff.variable import Variable
from minigrad.core import dtypes
from minigrad.core.files import write_whole
from minigrad.kernels.packages import needed
from minigrad.kernels.types import Array, DType

__all__ = ["load", "save"]

FORMAT_VERSION = 1
_VERSION_KEY, _OUTLINE_KEY, _METADATA = "minigrad.format", "minigrad.state", "__metadata__"
_CHECKSUM_KEY = "minigrad.crc32"
_LONGEST_HEADER = 100_000_000  # bytes, which is all that safetensors reads

# The dtypes that every version of safetensors has a code for. Others are saved as their bytes.
_STANDARD = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
}
_READABLE = _STANDARD | {
    "C64": "complex64",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


def save(state: Any, path: str | os.PathLike[str]) -> None:
    """Write `state` to `path`. If that fails midway, the file that was there stays whole.

    `state` is any nesting of dicts, lists and tuples of arrays, numbers, strings and None. A flat
    dict of arrays, such as a model's `state_dict()`, makes a file that PyTorch can load too.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"save: the order is save(state, path), and {type(path).__name__} is no path"
        )
    tensors: dict[str, Array] = {}
    try:
        outline = json.dumps(_outline(state, (), tensors), separators=(",", ":"))
    except RecursionError:
        raise ValueError("save: the state contains itself, or is nested too deeply") from None
    if len(outline) > _LONGEST_HEADER:
        raise _too_long()
    metadata = {_VERSION_KEY: str(FORMAT_VERSION), _OUTLINE_KEY: outline}
    metadata[_CHECKSUM_KEY] = _checksum(metadata, tensors)
    safetensors = needed("safetensors")
    try:
        content = needed("safetensors.numpy").save(tensors, metadata)
    except safetensors.SafetensorError as error:
        raise _too_long() if "too large" in str(error) else error from None
    if _header_size(content) > _LONGEST_HEADER:
        raise _too_long()
    _decoded(content, "save: nothing was written, since the file")  # it must open again
    write_whole("save", path, content)


def _too_long() -> ValueError:
    return ValueError(
        "save: nothing was written, since the values outside arrays take over 100 MB as text. "
        "Convert long lists with np.array"
    )


def load(path: str | os.PathLike[str]) -> Any:
    """The state that `save` wrote; or, of any other safetensors file, a dict of its arrays."""
    return _decoded(Path(path).read_bytes(), f"load: {os.fspath(path)!r}")


def _decoded(content: bytes, where: str) -> Any:
    safetensors = needed("safetensors")
    try:
        stored = dict(safetensors.deserialize(content))
    except safetensors.SafetensorError as error:
        raise ValueError(f"{where} {_diagnosis(content)} ({error})") from None
    metadata = json.loads(content[8 : 8 + _header_size(content)]).get(_METADATA) or {}
    version = metadata.get(_VERSION_KEY)
    if version not in (None, str(FORMAT_VERSION)):
        raise ValueError(
            f"{where} is in checkpoint format {version}, and this minigrad reads only up to format "
            f"{FORMAT_VERSION}. Load it with a newer minigrad"
        )
    try:
        tensors = {name: _array(name, **stored[name]) for name in sorted(stored)}
        # The first files had no checksum. A damaged key is known by the half that is left.
        checked = any(key.startswith("minigrad.") for key in metadata) and any(
            key.startswith("minigrad.c") or key.endswith("rc32") for key in metadata
        )
        if checked and metadata.get(_CHECKSUM_KEY) != _checksum(metadata, tensors):
            raise ValueError("it has changed since it was saved")
        if version is None:
            return tensors
        return _filled(json.loads(metadata[_OUTLINE_KEY]), tensors)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{where} is damaged or unreadable: {error!r}") from error


# From state to outline and back


def _outline(value: Any, keys: tuple[Any, ...], tensors: dict[str, Array]) -> Any:
    """`value`, found under `keys`, as JSON. Its arrays are moved to `tensors`."""
    if isinstance(value, Variable):
        value = value._numbers()
    if isinstance(value, np.ndarray | np.number | np.bool_) or _is_narrow_scalar(value):
        return _store(value, keys, tensors)
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Mapping):
        pairs = [(_plain_key(key, keys), item) for key, item in value.items()]
        return {"dict": [[key, _outline(item, (*keys, key), tensors)] for key, item in pairs]}
    if isinstance(value, list | tuple):
        items = [_outline(item, (*keys, index), tensors) for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    way_out = "save its state_dict()" if hasattr(value, "state_dict") else "convert it"
    raise TypeError(
        f"save: {_place(keys)} is a {type(value).__name__}; {way_out}. A checkpoint holds only "
        "arrays, numbers, strings and None, in dicts, lists and tuples"
    )


def _filled(outline: Any, tensors: Mapping[str, Array]) -> Any:
    """The state that `outline` describes."""
    match outline:
        case None | int() | float() | str():
            return outline
        case list():
            return [_filled(item, tensors) for item in outline]
        case {"tuple": list(items)}:
            return tuple(_filled(items, tensors))
        case {"dict": list(pairs)}:
            return {key: _filled(item, tensors) for key, item in pairs}
        case {"float": str(text)}:
            return float(text)
        case {"scalar": inner}:
            return np.asarray(_filled(inner, tensors))[()]
        case {"array": str(name)}:
            return tensors[name]
        case {"bytes": str(name), "dtype": str(dtype)}:
            return tensors[name].view(_dtype_named(dtype)).squeeze(-1)
    raise ValueError(f"unknown entry {str(outline)[:80]}")


def _is_narrow_scalar(value: Any) -> bool:
    # bfloat16 is no np.number.
    return isinstance(value, np.generic) and dtypes.is_float(value.dtype)


def _place(keys: tuple[Any, ...]) -> str:
    return "state" + "".join(f"[{key!r}]" for key in keys)


def _plain_key(key: Any, keys: tuple[Any, ...]) -> int | str:
    key = key.item() if isinstance(key, np.generic) else key
    if not isinstance(key, int | str):
        raise TypeError(f"save: {_place(keys)} has the key {key!r}; keys must be strings or ints")
    return key


def _store(value: Any, keys: tuple[Any, ...], tensors: dict[str, Array]) -> dict[str, Any]:
    if not dtypes.kind_of(value.dtype) or isinstance(value, np.ma.MaskedArray | np.matrix):
        raise TypeError(
            f"save: {_place(keys)} is a {type(value).__name__} of {value.dtype}, not a plain array "
            "of numbers or bools; convert it, for instance with tolist()"
        )
    # safetensors reads the memory as it lies, so any other order would be saved as wrong values.
    array = np.asarray(value, value.dtype.newbyteorder("="), order="C")
    name = ".".join(map(str, keys)).encode(errors="replace").decode()
    while name in tensors or name in ("", _METADATA):
        name += "_"
    if array.dtype.name in _STANDARD.values():
        tensors[name], entry = array, {"array": name}
    else:
        tensors[name] = array[..., None].view(np.uint8)
        entry = {"bytes": name, "dtype": array.dtype.name}
    return {"scalar": entry} if isinstance(value, np.generic) else entry


# Bytes on disk


def _array(name: str, dtype: str, shape: list[int], data: bytes) -> Array:
    if dtype not in _READABLE:
        raise ValueError(f"{name} has the dtype {dtype}, which minigrad lacks")
    array = np.frombuffer(data, _dtype_named(_READABLE[dtype])).reshape(shape)
    return np.require(array, requirements=["WRITEABLE", "ALIGNED"])


def _dtype_named(name: str) -> DType:
    if name.startswith(("bfloat", "float8")):
        try:
            import ml_dtypes  # noqa: F401 - teaches NumPy these names; optional, and slow to import
        except ImportError:
            raise ImportError(f"load: {name} needs `pip install ml_dtypes`") from None
    if not dtypes.kind_of(np.dtype(name)):
        raise ValueError(f"unknown dtype {name}")
    return np.dtype(name)


def _checksum(metadata: Mapping[str, str], tensors: Mapping[str, Array]) -> str:
    """The CRC-32 of all that a file says, however it is laid out."""
    names = sorted(tensors)
    listing = [[name, tensors[name].dtype.name, tensors[name].shape] for name in names]
    crc = zlib.crc32(json.dumps([metadata[_VERSION_KEY], metadata[_OUTLINE_KEY], listing]).encode())
    for name in names:
        crc = zlib.crc32(tensors[name].reshape(-1).view(np.uint8).data, crc)
    return f"{crc:08x}"


def _header_size(content: bytes) -> int:
    return int.from_bytes(content[:8], "little")


def _diagnosis(content: bytes) -> str:
    if not content:
        return "is empty"
    if content[8:9] == b"{":
        return "is a safetensors file that is truncated or damaged"
    if content.startswith((b"PK", b"\x80")):
        return (
            "is not a safetensors file, but a zip or a pickle such as torch.save writes. "
            "From PyTorch, use safetensors.torch.save_file(model.state_dict(), path)"
        )
    return "is not a safetensors file"
