"""Model files, told apart by their content."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from typing import Any

from treerules.core.errors import ConversionError, TreeRulesError
from treerules.core.files import FilePath, display_name, read_bytes
from treerules.importers import lightgbm, lightgbm_dump, ubjson, xgboost
from treerules.importers.foreign import ForeignModel

# What the models that convert are made of, beyond the types that skops trusts by itself.
_TRUSTED_TYPES = {
    "builtins.object",
    "collections.OrderedDict",
    "collections.defaultdict",
    "functools.partial",
    "numpy.dtype",
    "sklearn.tree._tree.Tree",
    "sklearn.utils.validation.check_array",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "xgboost.core.Booster",
    *(
        f"xgboost.sklearn.XGB{name}"
        for name in ("Classifier", "Regressor", "RFClassifier", "RFRegressor", "Ranker")
    ),
    "lightgbm.basic.Booster",
    *(f"lightgbm.sklearn.LGBM{name}" for name in ("Classifier", "Regressor", "Ranker")),
}
# A search keeps its scorer and its folds.
_TRUSTED_MODULES = (
    "sklearn.model_selection._split",
    *(f"sklearn.metrics._{name}" for name in ("scorer", "classification", "regression", "ranking")),
)


@contextmanager
def opened(model: Any, allow_pickle: bool, missing: float | None) -> Iterator[Any]:
    """The model itself, or what its file holds. Errors raised meanwhile name the file."""
    if isinstance(model, str | os.PathLike):
        with _naming_file(model):
            yield _read_file(model, allow_pickle, missing)
    else:
        yield model


def _read_file(path: FilePath, allow_pickle: bool, missing: float | None) -> Any:
    """A `ForeignModel` from a library's own format, or the live object from a skops file or a pickle."""
    content = read_bytes(path)
    if content.startswith(b"PK"):
        return _from_skops(content, allow_pickle)
    if content.startswith(b"{L"):
        return xgboost.read_document(ubjson.loads(content), missing)
    start = content.removeprefix(b"\xef\xbb\xbf").lstrip()
    if start.startswith((b"tree\n", b"tree\r\n")):
        return lightgbm.read_text(start.decode().replace("\r\n", "\n"))
    if start.startswith((b"{", b"[")):
        return _from_json(json.loads(start), missing)
    if start.startswith((b"treerules", b"if ")):
        raise ConversionError("This is a rule file already. Open it with tr.load, or `treerules export`.")
    return _from_pickle(content, allow_pickle)


@contextmanager
def _naming_file(path: FilePath) -> Iterator[None]:
    """Anything can be wrong in a file, so whatever fails in reading one is a refusal that names it."""
    try:
        yield
    except ConversionError as error:
        raise ConversionError(f"{display_name(path)}: {error}") from None
    except TreeRulesError:
        raise
    except ImportError as error:
        package = (error.name or "").partition(".")[0].replace("sklearn", "scikit-learn")
        raise ConversionError(
            f"{display_name(path)} needs the package {package}, which cannot be imported ({error}). "
            "Install the version that saved the model."
        ) from None
    except Exception as error:
        reason = f"{error} is absent or unknown" if isinstance(error, KeyError) else str(error)
        raise ConversionError(
            f"{display_name(path)} is damaged, or from a version that cannot be read: {reason[:200]}. "
            "Save the model again."
        ) from error


def _from_json(document: Any, missing: float | None) -> ForeignModel:
    if "learner" in document:
        return xgboost.read_document(document, missing)
    if "tree_info" in document:
        return replace(lightgbm.read_text(lightgbm_dump.as_text(document)), load=None)
    raise ConversionError(
        "This JSON is no whole model. XGBoost's dump_model() leaves out the base score and the objective: "
        "use save_model()."
    )


def _from_pickle(content: bytes, allow_pickle: bool) -> Any:
    if not allow_pickle:
        raise ConversionError(
            "This is no XGBoost, LightGBM or skops file. If it is a pickle or a joblib file, opening it "
            "runs code: if you trust its author, add --allow-pickle (allow_pickle=True in Python)."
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
    # Looked up, since a module also holds whatever it imported.
    return name in _TRUSTED_TYPES or (
        module in _TRUSTED_MODULES
        and getattr(getattr(import_module(module), member, None), "__module__", None) == module
    )
