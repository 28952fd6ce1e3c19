"""Rule files."""

from treerules.compile.lower import lower
from treerules.model.extract import reshaped
from treerules.model.ruleset import RuleSet
from treerules.util.errors import OptionError
from treerules.util.files import FilePath, write


def to_text(model: RuleSet, *, flat: bool | None = None) -> str:
    """The rule file. `flat=True` writes one rule per leaf, and `flat=False` nested blocks."""
    from treerules.targets.text.writer import write_text

    if flat is not None:
        trees = lower(model)
        if flat and any(tree.shares for tree in trees):
            raise OptionError("Blending needs the tree's inner nodes, so these rules have no flat form.")
        model = reshaped(model, trees, flat)
    return write_text(model)


def save(model: RuleSet, path: FilePath, *, flat: bool | None = None) -> None:
    """Write the rule file. If that fails, a file already at `path` stays whole."""
    write(path, to_text(model, flat=flat))
