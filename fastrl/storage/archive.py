"""The container of saved files: a ZIP of one JSON header and NumPy arrays."""

import contextlib
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.files import replacing

VERSION = 1
_HEADER = "fastrl.json"
_MOST_EXPANSION = 1100  # of deflate
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError)
_NONSENSE = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


class Writer:
    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file

    def array(self, values: np.ndarray | None) -> str | None:
        """Store an array, and return the name by which the header refers to it."""
        if values is None:
            return None
        name = f"{len(self._file.filelist)}.npy"
        with self._file.open(name, "w", force_zip64=True) as member:
            np.lib.format.write_array(member, np.asarray(values), (1, 0), allow_pickle=False)
        return name

    def finish(self, kind: str, content: dict[str, Any]) -> None:
        header = {"version": VERSION, "kind": kind, "content": content}
        self._file.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header))


@contextlib.contextmanager
def writing(path: str | os.PathLike) -> Iterator[Writer]:
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as file:
        yield Writer(file)


class Reader:
    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        self._unread = set(file.namelist())
        self.header = json.loads(file.read(_HEADER))

    def array(self, name: str, dtype: Any, shape: tuple[int | None, ...] | None = (None,)) -> Any:
        """The array, if it has this kind of type and this shape, where None is any size."""
        if name not in self._unread:  # reading one many times would escape the check of memory
            raise ValueError(f"array {name} is missing or used twice")
        self._unread.remove(name)
        with self._file.open(name) as member:
            np.lib.format.read_magic(member)
            found, _, stored = np.lib.format.read_array_header_1_0(member)
            size = self._file.getinfo(name).file_size - member.tell()
            if math.prod(found) * stored.itemsize != size:
                raise ValueError(f"array {name} claims shape {found}, but holds {size:,} bytes")
            wanted = found if shape is None else shape
            fits = len(found) == len(wanted) and all(
                want in (None, have) for want, have in zip(wanted, found, strict=True)
            )
            if not fits or not np.can_cast(stored, dtype):
                raise ValueError(f"array {name} is {stored} of shape {found}, which does not fit")
            member.seek(0)
            return np.asarray(np.lib.format.read_array(member, allow_pickle=False), dtype, "C")

    def optional(self, name: str | None, *form: Any) -> Any:
        return None if name is None else self.array(name, *form)


def is_archive(path: str | os.PathLike) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"PK\x03\x04"


@contextlib.contextmanager
def reading(path: str | os.PathLike) -> Iterator[Reader]:
    """Whatever is found wrong inside the block is reported as damage to the file."""
    refusal = None
    with open(path, "rb") as raw:
        try:
            with zipfile.ZipFile(raw) as file:
                size = sum(member.file_size for member in file.infolist())
                if size > _MOST_EXPANSION * os.fstat(raw.fileno()).st_size:
                    raise ValueError(f"it claims to hold {size:,} bytes")
                checks.require_memory(2 * size, f"loading {path}", "free some memory")
                if _HEADER not in file.namelist():
                    refusal = "was not written by fastrl.save; if it is a table, save it as CSV"
                else:
                    reader = Reader(file)
                    version = checks.whole_number("its version", reader.header["version"])
                    if version <= VERSION:
                        yield reader
                    else:
                        refusal = (
                            f"has format version {version}, and this fastrl reads up to "
                            f"{VERSION}; upgrade fastrl"
                        )
        except checks.TooLargeError:
            raise
        except (*_DAMAGE, *_NONSENSE) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            refusal = f"is damaged, cut short or not a saved file ({cause}); copy or save it again"
    if refusal:
        raise ValueError(f"{path} {refusal}")
