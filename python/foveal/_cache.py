"""Compiled libraries, kept on disk.

A recipe's record names its library and the headers that were read, each with its digest. A library
is named by its own digest. Both are renamed into place when whole, and checked when read, so that
racing and killed processes need no lock.
"""

import hashlib
import json
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from foveal._errors import CompileError

ABANDONED_SECONDS = 24 * 60 * 60

Build = Callable[[Path], tuple[Path, list[str]]]
"""Makes a library in the given folder, and returns it with the headers it read."""


@dataclass(frozen=True)
class Record:
    library: str
    headers: dict[str, str]


def digest(path: Path | str) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.sha256(file.read()).hexdigest()


def private_folder() -> Path:
    """Whoever can write here can run code in this process."""
    shared = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = Path(os.environ.get("FOVEAL_CACHE_DIR") or f"{shared}/foveal").expanduser()
    folder = root.resolve() / f"kernels-{os.geteuid()}"
    advice = "Set FOVEAL_CACHE_DIR to a folder of your own."
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as cause:
        raise CompileError(f"The cache {folder} cannot be made: {cause}. {advice}") from cause
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o022:
        raise CompileError(f"The cache {folder} is open to other users. {advice}")
    return folder


def intact_record(path: Path) -> Record | None:
    with suppress(OSError, ValueError, TypeError):
        record = Record(**json.loads(path.read_bytes()))
        files = {str(path.with_name(f"{record.library}.so")): record.library, **record.headers}
        if all(digest(name) == expected for name, expected in files.items()):
            return record
    return None


def remove_abandoned_builds(folder: Path) -> None:
    for build in folder.glob("build-*"):
        with suppress(OSError):
            if time.time() - build.stat().st_mtime > ABANDONED_SECONDS:
                shutil.rmtree(build)


def new_record(path: Path, build: Build) -> Record:
    remove_abandoned_builds(path.parent)
    with tempfile.TemporaryDirectory(prefix="build-", dir=path.parent) as name:
        started = os.stat(name).st_ctime_ns
        library, headers = build(Path(name))
        record = Record(digest(library), {header: digest(header) for header in headers})
        library.replace(path.with_name(f"{record.library}.so"))
        # A header that was edited meanwhile may not be what the compiler read.
        if all(os.stat(header).st_ctime_ns <= started for header in headers):
            draft = Path(name, path.name)
            draft.write_text(json.dumps(asdict(record)))
            draft.replace(path)
    return record


def obtain(recipe: bytes, build: Build) -> tuple[Path, dict[str, str]]:
    """The library for this recipe, and the digests of its headers."""
    path = private_folder() / f"{hashlib.sha256(recipe).hexdigest()}.json"
    record = intact_record(path) or new_record(path, build)
    return path.with_name(f"{record.library}.so"), record.headers
