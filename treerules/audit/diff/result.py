"""What `diff` returns, and how it reads."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from treerules.audit.serialise import as_data
from treerules.language.display import cell, counted, plain, share
from treerules.language.literals import write_id, write_name, write_value
from treerules.model.rules import RuleId
from treerules.model.schema import Label

REGIONS_SHOWN = 20


class Change(NamedTuple):
    """Rows that get another answer."""

    when: str | None
    """Their conditions in the rule language, empty for all rows; None for rows that were only tried."""
    old: Label | float | None
    new: Label | float | None
    """None is the answer `missing`."""
    example: dict[str, Any]
    """One of the rows, in raw columns, with None for a missing value."""
    rows: int | None = None
    """How many rows of the data; None without data."""
    old_rules: tuple[RuleId, ...] = ()
    new_rules: tuple[RuleId, ...] = ()
    """The ids of the rules that answer."""
    unless_earlier: bool = False
    """Whether it leaves out the rows that an earlier rule than these two takes, in either file."""
    shown: tuple[str, ...] = ()
    """The columns of the example that matter."""

    def __str__(self) -> str:
        where = "on rows tried" if self.when is None else f"when {self.when}" if self.when else "on every row"
        if self.unless_earlier:
            where += ", unless an earlier rule fires"
        lines = [f"{where}: {write_value(self.old)} becomes {write_value(self.new)}"]
        facts = [] if self.rows is None else [f"{counted(self.rows, 'row')} of the data"]
        if self.old_rules:
            facts.append(f"old {_ids(self.old_rules)}, new {_ids(self.new_rules)}")
        if facts:
            lines.append("; ".join(facts))
        if self.shown:
            lines.append("for example " + ", ".join(_value(name, self.example[name]) for name in self.shown))
        return "\n  ".join(lines)


class Swap(NamedTuple):
    """The rows of the data that have one old and one new answer."""

    old: Label | None
    new: Label | None
    """None is `missing`. Any number is "a number", or if it moved "a higher number" or "a lower number"."""
    moves: bool
    rows: int
    share: float
    events: float | None = None
    event_rate: float | None = None
    capture: float | None = None
    """Its share of all events."""
    amount: float | None = None
    event_amount: float | None = None


class TreeEdit(NamedTuple):
    """Rows to which a tree of an ensemble gives other scores. With no tree on either side, the base."""

    old_tree: int | None
    new_tree: int | None
    """Counted from 1; None for a tree that only the other has."""
    old_rule: int | None
    new_rule: int | None
    """None where the row blends several rules."""
    old: tuple[float, ...]
    new: tuple[float, ...]
    example: dict[str, Any]

    def __str__(self) -> str:
        old, new = _position(self.old_tree, self.old_rule), _position(self.new_tree, self.new_rule)
        if not old and not new:
            return f"the base: {_scores(self.old)} becomes {_scores(self.new)}"
        if old and new:
            where = old if old == new else f"old {old}, new {new}"
            line = f"{where}: {_scores(self.old)} becomes {_scores(self.new)}"
        else:
            side, scores = ("old", self.old) if old else ("new", self.new)
            line = f"{old or new}, only in the {side}: {_scores(scores)}"
        values = ", ".join(_value(name, value) for name, value in self.example.items())
        return f"{line}\n  for example {values}" if values else line


class Setting(NamedTuple):
    """A line of the file, other than a rule, that has changed."""

    name: str
    """Such as threshold, positive class, link, base or calibration."""
    old: Any
    new: Any
    """None where a file has no such line."""

    def __str__(self) -> str:
        old, new = ("none" if value is None else write_value(value) for value in self[1:])
        return f"the {self.name}: {old} becomes {new}"


class RuleEdit(NamedTuple):
    """A rule of a scorecard that has changed. The side that lacks it has None."""

    kind: str
    """added, removed, weight, conditions, or conditions and weight."""
    old_rule: RuleId | None
    old_conditions: str | None
    old_weight: float | None
    new_rule: RuleId | None
    new_conditions: str | None
    new_weight: float | None

    def __str__(self) -> str:
        old, new = (
            "" if weight is None else f"if {conditions} then add {write_value(weight)}"
            for conditions, weight in (
                (self.old_conditions, self.old_weight),
                (self.new_conditions, self.new_weight),
            )
        )
        was, now = write_id(self.old_rule), write_id(self.new_rule)
        if not (old and new):
            return f"rule {was if old else now} is {self.kind}: {old or new}"
        moved = "" if self.old_rule == self.new_rule else f", now rule {now},"
        return f"rule {was}{moved} changes its {self.kind}:\n  old: {old}\n  new: {new}"


@dataclass(frozen=True, repr=False)
class Diff:
    changes: tuple[Change, ...]
    """Those with most rows of the data first, then those with fewest conditions. No two share a row."""
    proved: bool
    """Whether the changes hold every possible row that differs. Else they are a part, or come from trials."""
    rows: int | None = None
    flipped: int | None = None
    """The rows of the data, and how many of them get another answer."""
    probes: int = 0
    probes_flipped: int = 0
    """The same for the boundary rows, which are tried where there is no proof."""
    reason: str | None = None
    """Why there is no proof."""
    edits: tuple[TreeEdit, ...] = ()
    """Where two ensembles give other scores, whether or not an answer flips. Of many trees, the first few."""
    notes: tuple[str, ...] = ()
    settings: tuple[Setting, ...] = ()
    rules: tuple[RuleEdit, ...] = ()
    """For two scorecards, in place of `edits`."""
    swaps: tuple[Swap, ...] = ()
    """With data: the moves, largest first, and then the rows that keep their answers."""
    event: Label | None = None
    """The outcome that they count."""

    @property
    def same(self) -> bool:
        """Whether no difference was found. That shows that there is none only if `proved`."""
        return not (self.changes or self.edits or self.settings or self.rules)

    def to_dict(self) -> dict[str, Any]:
        listed = {
            name: list(getattr(self, name)) for name in ("changes", "edits", "settings", "rules", "swaps")
        }
        return as_data({"same": self.same, **vars(self), **listed}, omit=["shown"])

    def text(self, limit: int = REGIONS_SHOWN) -> str:
        found = [*self.settings, *self.rules, *self.changes, *self.edits]
        parts = [" ".join([*self._summary(), *self.notes]), *map(str, found[:limit])]
        if any(swap.moves for swap in self.swaps):
            parts.insert(0, self._swap_table(max(limit, REGIONS_SHOWN)))
        if len(found) > limit:
            parts.append(f"And {len(found) - limit:,} more. Raise --limit, or use --json, to see them.")
        return "\n\n".join(parts)

    def _swap_table(self, limit: int) -> str:
        from treerules.audit.grid import GridColumn, grid
        from treerules.audit.metrics.risk_tables import risk_columns

        columns: list[GridColumn] = [
            ("old", "text", lambda swap: plain(swap.old)),
            ("new", "text", lambda swap: plain(swap.new) if swap.moves else "(the same)"),
            ("rows", "number", lambda swap: f"{swap.rows:,}"),
            ("share", "number", lambda swap: share(swap.share)),
            *risk_columns(self.event, with_capture=False),
        ]
        more = f"\n  And {len(self.swaps) - limit:,} more." if len(self.swaps) > limit else ""
        return f"{grid('Swap set', self.swaps[:limit], columns)}{more}"

    def _summary(self) -> list[str]:
        regions = counted(sum(change.when is not None for change in self.changes), "region")
        if self.proved:
            differ = f"They differ in {regions}, and decide alike on every other possible row."
            lines = [differ if self.changes else "Proved: the two decide alike on every possible row."]
        elif self.probes:
            lines = [f"{self.probes_flipped:,} of {counted(self.probes, 'boundary row')} get another answer."]
        else:
            lines = [f"They differ in at least {regions}."]
        if self.edits:
            lines.append(f"Their scores differ in at least {counted(len(self.edits), 'place')}.")
        if changed := [f"the {setting.name}" for setting in self.settings]:
            lines.append(f"Changed: {', '.join(changed)}.")
        if self.rules:
            lines.append(f"The scorecards differ in {counted(len(self.rules), 'rule')}.")
        if self.rows and self.flipped is not None and not (self.proved and not self.changes):
            part = share(self.flipped / self.rows)
            lines.append(f"In the data, {self.flipped:,} of {counted(self.rows, 'row')} flip ({part}).")
        if not self.proved:
            claim = "they decide alike" if not self.changes else "they decide alike elsewhere"
            lines.append(f"This is no proof that {claim}: {self.reason}.")
        return lines

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__


def _ids(ids: tuple[RuleId, ...]) -> str:
    listed = ", ".join(map(write_id, ids[:8]))
    return f"rule{'s' if len(ids) > 1 else ''} {listed}{' and more' if ids[8:] else ''}"


def _position(tree: int | None, rule: int | None) -> str:
    return "" if tree is None else f"tree {tree}, {'a blend of rules' if rule is None else f'rule {rule}'}"


def _scores(scores: tuple[float, ...]) -> str:
    texts = [write_value(score if score == score else None) for score in scores]
    return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"


def _value(name: str, value: Any) -> str:
    return f"{write_name(name)} {'is' if value is None else '='} {cell(value)}"
