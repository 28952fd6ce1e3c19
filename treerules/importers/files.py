"""Model files, told apart by their content."""

import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from treerules.importers import ubjson
from treerules.importers.libraries import IMPORTERS
from treerules.util.errors import ConversionError, TreeRulesError
from treerules.util.files import FilePath, display_name, read_bytes

_TRUSTED_TYPES = {
    "builtins.object",
    "collections.OrderedDict",
    "collections.defaultdict",
    "functools.partial",
    "numpy.dtype",
}.union(*(importer.trusted_types for importer in IMPORTERS))

# Pickle's binary protocols, its text protocols, and the compressions that joblib offers.
_PICKLE = (
    rb"\x80[\x02-\x05]|[(\]}]*c[\w.]+\n\w+\n|x[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\]\0\0|\x04\x22M\x18"
)
_OTHER_FORMATS = {
    rb"(treerules|if)\s": "a rule file already. Open it with tr.load, or `treerules export`.",
    rb"(?s)binf|.{136}.{8}[a-z]+:[a-z]+.{8}(gbtree|dart|gblinear)": (
        "XGBoost's old binary format. Load it with XGBoost 3.0 or earlier, and save_model('model.json')."
    ),
    rb"booster\[0\]:": "XGBoost's dump_model(), which leaves out part of the model. Use save_model().",
    rb"(?s)<.{0,2000}PMML": "PMML, which treerules does not read. Convert the model that it was made from.",
    rb"(?i)--|/\*|(select|with|create|case)\s": "SQL. Rename the file to end in .sql, or use tr.from_sql.",
}


@contextmanager
def opened(model: Any, allow_pickle: bool, missing: float | None) -> Iterator[Any]:
    """The model itself, or what its file holds. A file can hold anything, so any error meanwhile names it."""
    if not isinstance(model, str | os.PathLike):
        yield model
        return
    try:
        yield _read_file(model, allow_pickle, missing)
    except ConversionError as error:
        raise ConversionError(f"{display_name(model)}: {error}") from None
    except TreeRulesError:
        raise
    except ImportError as error:
        package = (error.name or "").partition(".")[0].replace("sklearn", "scikit-learn")
        raise ConversionError(
            f"{display_name(model)} needs the package {package}, which cannot be imported ({error}). "
            "Install the version that saved the model."
        ) from None
    except Exception as error:
        reason = f"{error} is absent or unknown" if isinstance(error, KeyError) else str(error)
        raise ConversionError(
            f"{display_name(model)} is damaged, or from a version that cannot be read: {reason[:200]}. "
            "Save the model again."
        ) from error


def _read_file(path: FilePath, allow_pickle: bool, missing: float | None) -> Any:
    """A `ForeignModel` from a library's own format, or the live object from a skops file or a pickle."""
    content = read_bytes(path)
    if content.startswith(b"PK"):
        return _from_skops(content, allow_pickle)
    if re.match(_PICKLE, content):
        return _from_pickle(content, allow_pickle)
    start = content.removeprefix(b"\xef\xbb\xbf").lstrip()
    for pattern, description in _OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise ConversionError(f"This is {description}")
    if content.startswith(b"{L"):
        saved = ubjson.loads(content)
    else:
        saved = json.loads(start) if start.startswith((b"{", b"[")) else start
    for importer in IMPORTERS:
        if foreign := importer.read_saved(saved, missing):
            return foreign
    if isinstance(saved, bytes):
        raise ConversionError("This is no XGBoost, LightGBM, CatBoost or skops file, and no pickle.")
    raise ConversionError(
        "This JSON is no whole model. XGBoost's dump_model() leaves out the base score and the objective: "
        "use save_model()."
    )


def _from_pickle(content: bytes, allow_pickle: bool) -> Any:
    if not allow_pickle:
        raise ConversionError(
            "This looks like a pickle or a joblib file, and opening one runs code. If you trust its author, "
            "add --allow-pickle (allow_pickle=True in Python)."
        )
    import joblib

    return joblib.load(io.BytesIO(content))


def _from_skops(content: bytes, trust_all: bool) -> Any:
    import skops.io

    needed = skops.io.get_untrusted_types(data=content)
    unknown = [name for name in needed if not _is_trusted(name)]
    if unknown and not trust_all:
        raise ConversionError(
            f"Opening this skops file would run {', '.join(unknown)}. If you trust its author, "
            "add --allow-pickle (allow_pickle=True in Python)."
        )
    return skops.io.loads(content, trusted=needed)


def _is_trusted(name: str) -> bool:
    module, _, member = name.rpartition(".")
    # A trusted module also holds whatever it imported, so ask where the member was defined.
    return name in _TRUSTED_TYPES or (
        f"{module}.*" in _TRUSTED_TYPES
        and getattr(getattr(import_module(module), member, None), "__module__", None) == module
    )
