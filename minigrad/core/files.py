"""Writing a file whole or not at all."""

import os
import shutil
from pathlib import Path
from typing import TypeAlias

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


def write_whole(caller: str, path: FilePath, content: bytes) -> None:
    """Write a new file beside `path`, and rename it only once it is all on the disk."""
    target = Path(os.path.realpath(path))  # so that a symbolic link stays one
    if target.exists() and not target.is_file():
        raise ValueError(f"{caller}: {os.fspath(path)!r} is a folder or a device; name a file")
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:  # name the user's file, not the draft
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
