"""Writing a file so that a crash leaves either the old one or the new one."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path`, with its permissions, once the block succeeds."""
    if Path(path).exists() and not Path(path).is_file():
        with open(path, "wb") as device:  # A pipe or a device is written to, and never replaced.
            yield device
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    anyone_may_write = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    if mode is not None and not (mode & anyone_may_write and os.access(target, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: the file is read-only.")
    partial = target.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            if mode is not None:  # Before any content, so that a private file is never exposed.
                partial.chmod(mode)
                if hasattr(os, "chown"):
                    with suppress(PermissionError):
                        os.chown(partial, target.stat().st_uid, target.stat().st_gid)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
