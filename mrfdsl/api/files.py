"""Reading text, and writing a file so that it is either whole or untouched."""

import glob
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from mrfdsl.data import is_path
from mrfdsl.errors import DataError, OptionError


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the name and the folder.") from None
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def require_writable(path: Path, inputs: Iterable[Any] = ()) -> None:
    """Refuse before any work is done, rather than after it."""
    if path.exists() and any(os.path.exists(other) and path.samefile(other) for other in filter(is_path, inputs)):
        raise OptionError(f"{path} is one of the inputs, and would be overwritten. Choose another name.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        problem = "it is a folder" if path.is_dir() else "its folder is missing or read-only"
        raise OptionError(f"Cannot write {path}: {problem}. Choose another place.")


def discard_drafts(path: Path) -> None:
    """Remove what killed processes left of their attempts at `replacing` it."""
    for file in path.parent.glob(f".{glob.escape(path.name)}.????????.tmp"):
        file.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, mode: str = "wb") -> Iterator[IO[Any]]:
    """A stream whose content takes the place of `path` once it is complete."""
    target = Path(os.path.realpath(path))
    device = path.exists() and not path.is_file()  # which cannot be renamed onto, and may not seek
    draft = Path(tempfile.gettempdir() if device else target.parent, f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, mode, encoding=None if "b" in mode else "utf-8") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if device:
            path.write_bytes(draft.read_bytes())
        else:
            os.replace(draft, target)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}. Make room, or choose another place.") from None
    finally:
        draft.unlink(missing_ok=True)
