"""Writing a file whole or not at all."""

import os
from pathlib import Path
from typing import TypeAlias
from uuid import uuid4

FilePath: TypeAlias = str | os.PathLike[str]


def checked_path(caller: str, path: FilePath) -> Path:
    """`path`, if a file could be there. Checked first, so that no work is wasted."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{caller}: path must be a str or a Path, not {type(path).__name__}")
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"{caller}: {str(target)!r} is a folder; give the name of a file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{caller}: the folder {str(target.parent)!r} does not exist")
    return target


def write_whole(path: Path, content: bytes) -> None:
    """Write beside `path` and then rename, so that a failure leaves the old file as it was."""
    target = path.resolve()
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
