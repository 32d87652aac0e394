"""The fit file: a ZIP archive of one JSON document and NumPy arrays. See docs/fit-files.md."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from math import prod
from operator import index
from pathlib import Path
from typing import Any

import numpy as np

from mrfdsl.api.family import Family
from mrfdsl.api.files import replacing, require_writable
from mrfdsl.api.fit import Fit
from mrfdsl.compiler.compilation import Compiled, declared_parameters, laid_out
from mrfdsl.compiler.parameters import Parameter
from mrfdsl.data import DataOptions
from mrfdsl.data.schema import Vocabulary
from mrfdsl.errors import DataError, Error, LimitError
from mrfdsl.graph.binding import Binding
from mrfdsl.graph.sets import Alphabet, Set, label_array
from mrfdsl.language import Source, read
from mrfdsl.report.summary import fit_summary
from mrfdsl.resources import require_memory

FORMAT, VERSION = "mrfdsl fit", 1
_DOCUMENT = "fit.json"
_RESUME_KEYS = {"options", "data", "model"}  # of the record, beside those that its summary reads


def save(fit: Fit, path: Path) -> None:
    compiled = fit.family.compiled
    binding, source = compiled.binding, compiled.binding.program.source
    document = {
        "format": FORMAT,
        "version": VERSION,
        "source": {"text": source.text, "name": source.name, "first_line": source.first_line},
        "settings": binding.settings,
        "fallback": binding.fallback,
        "vocabulary": {"sets": binding.vocabulary.sets, "levels": binding.vocabulary.levels},
        "reading": fit.family.reading_options,
        "parameters": {
            name: {"values": fit.theta[p.span], "keys": p.keys, "symmetries": p.symmetries, "mirror": p.mirror}
            for name, p in compiled.parameters.items()
        },
        "rates": fit.rates,
        "record": fit.record,
        "history": fit.history,
        "findings": fit.findings,
        "memory": fit.memory,
    }
    require_writable(path, [source.name, *fit.inputs])
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:

        def encode(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                with archive.open(name := f"{len(archive.namelist())}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, value, allow_pickle=False)
                return {"$array": name}
            if isinstance(value, Set):
                alphabets = [alphabet.labels.tolist() for alphabet in value.alphabets]
                return {"$set": [alphabets, value.members, value.unordered, value.all_subsets]}
            return dict(value) if isinstance(value, Mapping) else value.item()

        archive.writestr(_DOCUMENT, json.dumps(document, default=encode), zipfile.ZIP_DEFLATED)


def load(path: Path) -> Fit:
    try:
        with zipfile.ZipFile(path) as archive:
            require_memory(
                4 * sum(member.file_size for member in archive.infolist()), f"Opening {path}", "Use a larger machine"
            )
            text = archive.read(_DOCUMENT) if _DOCUMENT in archive.namelist() else "{}"
            _check_version(json.loads(text), path)
            return _restored(json.loads(text, object_hook=lambda item: _decoded(item, archive)))
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the name and the folder.") from None
    except _Foreign, LimitError:
        raise
    except (Error, zipfile.BadZipFile, zlib.error, *_MALFORMED) as error:
        raise DataError(
            f"{path} is damaged, or is not a fit file ({type(error).__name__}). Restore it from a copy, or fit again."
        ) from None


# What the libraries and the constructors raise when a part of the file is not what it should be.
_MALFORMED = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


class _Foreign(DataError):
    """A file that is whole, but not for this release."""


def _check_version(document: Any, path: Path) -> None:
    if document.get("format") != FORMAT:
        raise _Foreign(f"{path} is not a fit file. Give a model, or a file that `mrfdsl fit` wrote.")
    if document["version"] > VERSION:
        raise _Foreign(
            f"{path} has format version {document['version']}, and this release reads up to {VERSION}. Upgrade mrfdsl."
        )


def _decoded(item: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    if item.keys() == {"$array"} and isinstance(item["$array"], str):
        with archive.open(item["$array"]) as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    if item.keys() == {"$set"}:
        labels, members, unordered, all_subsets = item["$set"]
        for own, positions in zip(labels, members.T, strict=True):
            np.arange(len(own)).take(positions)  # raises unless each is the position of a label
        alphabets = {tuple(own): Alphabet(label_array(own)) for own in labels}
        return Set(tuple(alphabets[tuple(own)] for own in labels), members, unordered, all_subsets=all_subsets)
    return item


def _restored(document: Mapping[str, Any]) -> Fit:
    words, stored = document["vocabulary"], document["parameters"]
    vocabulary = Vocabulary(
        {name: tuple(labels) for name, labels in words["sets"].items()},
        {name: tuple(map(tuple, each)) for name, each in words["levels"].items()},
    )
    binding = Binding(
        read(Source(**document["source"])), dict(document["settings"]), vocabulary, None, dict(document["fallback"])
    )
    parameters = laid_out({name: _parameter(p, stored[name]) for name, p in declared_parameters(binding).items()})
    compiled = Compiled(binding, parameters)
    theta = np.empty(compiled.size)
    for name, parameter in parameters.items():
        theta[parameter.span] = stored[name]["values"].reshape(parameter.size)
    if not document["record"].keys() >= _RESUME_KEYS or not np.isfinite(theta).all():
        raise ValueError("incomplete")
    fit_summary("", document["record"], None)  # so that a damaged record fails here, and not when it is shown
    family = Family(compiled, DataOptions(**document["reading"]).remembered())
    return Fit(
        family,
        theta,
        document["rates"],
        document["record"],
        list(document["history"]),
        dict(document["findings"]),
        document["memory"],
    )


def _parameter(declared: Parameter, stored: Mapping[str, Any]) -> Parameter:
    keys, symmetries, mirror = stored["keys"], tuple(map(tuple, stored["symmetries"])), tuple(stored["mirror"])
    if keys is not None:
        bounded = np.concatenate([[-1], keys, [prod(declared.shape)]], dtype=np.int64, casting="safe")
        if (np.diff(bounded) <= 0).any():
            raise ValueError("keys must ascend within the array")
    for order in filter(None, (*symmetries, mirror)):
        if sorted(map(index, order)) != list(range(len(declared.axes))):
            raise ValueError("a symmetry must be an order of the axes")
    return replace(declared, keys=keys, symmetries=symmetries, mirror=mirror)
