"""Rule files."""

from typing import Any

from treerules.core.errors import OptionError
from treerules.core.files import FilePath, write
from treerules.core.lower import lower
from treerules.core.tree import reshaped
from treerules.exports import as_rules


def to_text(model: Any, *, flat: bool | None = None, data: Any = None) -> str:
    """The rule file. `flat=True` writes one rule per leaf, and `flat=False` nested blocks."""
    from treerules.emit.text import write_text

    rules = as_rules(model, data)
    if flat is not None:
        trees = lower(rules)
        if flat and any(tree.shares for tree in trees):
            raise OptionError("Blending needs the tree's inner nodes, so these rules have no flat form.")
        rules = reshaped(rules, trees, flat)
    return write_text(rules)


def save(model: Any, path: FilePath, *, flat: bool | None = None, data: Any = None) -> None:
    """Write the rule file. If that fails, a file already at `path` stays whole."""
    write(path, to_text(model, flat=flat, data=data))
