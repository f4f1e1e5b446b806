"""Compiled kernels on disk. An entry is whole or it is rebuilt, and nothing in it is run as Python."""

from __future__ import annotations

import hashlib
import os
import tempfile
from functools import cache
from pathlib import Path

import msgspec

_DIGEST = hashlib.sha256().digest_size


class Entry(msgspec.Struct, frozen=True):
    compiled: bytes
    explanation: str


def folder() -> Path:
    if named := os.environ.get("WARPWISE_CACHE_DIR"):
        return Path(named)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "warpwise")  # noqa: PTH111 (never raises)


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr((own_version(), *parts)).encode(errors="backslashreplace")).hexdigest()


@cache
def own_version() -> str:
    """A digest of warpwise's files, since the version number stays the same from one commit to the next."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def fetch(key: str) -> Entry | None:
    try:
        saved = (folder() / key).read_bytes()
        is_whole = saved[:_DIGEST] == _seal(key, saved[_DIGEST:])
        return msgspec.msgpack.decode(saved[_DIGEST:], type=Entry) if is_whole else None
    except (OSError, msgspec.DecodeError):
        return None


def store(key: str, entry: Entry) -> None:
    """Of processes that build one kernel at the same time, the last wins. It raises `OSError`."""
    packed, home = msgspec.msgpack.encode(entry), folder()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=home, prefix=".draft-")
    try:
        with os.fdopen(handle, "wb") as draft:
            draft.write(_seal(key, packed) + packed)
        Path(name).replace(home / key)
    finally:
        Path(name).unlink(missing_ok=True)


def _seal(key: str, packed: bytes) -> bytes:
    return hashlib.sha256(key.encode() + packed).digest()
