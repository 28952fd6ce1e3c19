"""What a report says. The templates lay it out as a page, as Markdown or in a notebook."""

from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from treerules.audit.check import check
from treerules.audit.importances import has_support, importances
from treerules.audit.metrics import risk_tables, tables
from treerules.audit.report import summary
from treerules.audit.report.charts import Chart, charts
from treerules.audit.report.figure import Figure, drawing, figure_of
from treerules.audit.report.findings import grouped
from treerules.audit.report.pictures import measured_events
from treerules.audit.report.rule_table import RuleTable
from treerules.language.display import counted, plain, share, with_wide_spaces
from treerules.language.summary import cutoff_words
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind, Label
from treerules.targets.graphviz.events import Events, stored_events
from treerules.targets.graphviz.picture import Picture
from treerules.targets.graphviz.scorecard import ScorecardPicture
from treerules.targets.text.writer import rules_hash
from treerules.util.errors import ExportError, OptionError
from treerules.util.progress import log
from treerules.util.templates import render
from treerules.util.version import VERSION

if TYPE_CHECKING:
    from treerules.audit.metrics.result import Evaluation

_RULES_IN_A_NOTEBOOK = 50
_MOST_IMPORTANCES = 30
_LEADING = ("Accuracy", "AUC", "Event rate", "R²")
_LEADING_WITH_A_CUTOFF = ("Flagged", "Recall", "Precision", "AUC")  # accuracy says little of a rare event
_PRINTED_OF_AN_ENSEMBLE = 60


class Report:
    """`limit` is the most rules that it lists, and `most_findings` the most of each kind.

    `options` are those of `evaluate`.
    """

    def __init__(
        self,
        rules: RuleSet,
        limit: int,
        most_findings: int,
        *,
        data: Any,
        forbidden: Iterable[str],
        positive: Label | None,
        **options: Any,
    ) -> None:
        self.rules, self.version = rules, VERSION
        self.title = summary.title_of(rules, options["target"])
        self.file, self.sha256 = summary.file_name(rules), rules_hash(rules)
        self.forbidden = [forbidden] if isinstance(forbidden, str) else list(forbidden)
        findings = check(rules, forbidden=[n for n in self.forbidden if not _only_in_data(n, rules, data)])
        self.finding_count, self.findings = len(findings), grouped(findings, most_findings)
        self.held_out = summary.held_out_scores(rules)
        self.counted = rules
        """The rules with support: as stored, or if some is lacking, as counted on the data."""
        self.evaluation: Evaluation | None = None
        self.events: Events | None = None
        if data is not None:
            self._measure(data, positive, options)
        elif given := [name for name, value in options.items() if value is not None]:
            raise OptionError(f"The {given[0]} option is about the data. Give the data too.")
        elif positive is not None:
            self.events = stored_events(rules, 0, positive)
        self.table = RuleTable(rules, self.evaluation, limit)

    def _measure(self, data: Any, positive: Label | None, options: dict[str, Any]) -> None:
        from treerules.audit.metrics.compute import evaluate
        from treerules.runtime.counting import counted_on
        from treerules.tables.header import is_stream
        from treerules.tables.reading import read

        rules, needs_counts = self.rules, not has_support(self.rules)
        if needs_counts and is_stream(data):  # it is gone through twice
            data = read(data, text=[feature.name for feature in rules.columns if feature.kind is Kind.TEXT])
        found = evaluate(rules, data, positive=positive, **options)
        if needs_counts and found.accuracy is None:
            self.counted = counted_on(replace(rules, target=replace(rules.target, name=None)), data)
        elif needs_counts:
            self.counted = counted_on(rules, data, found.target)
        if positive is not None and found.event_rate is not None:
            self.events = measured_events(rules, found)
        # A report is handed on, so it names files without their folders.
        if found.drift and found.drift.against:
            found = replace(found, drift=found.drift._replace(against=PurePath(found.drift.against).name))
        self.evaluation = found = replace(found, table=PurePath(found.table).name)
        self.headlines, self.remarks = tables.headlines(found), tables.remarks(found)
        self.charts: list[Chart] = charts(found)
        grids = *risk_tables.grids(found), *tables.error_grids(found), tables.gap_grid(found)
        self.grids = [table for table in grids if table.rows]

    def facts(self) -> list[tuple[str, str]]:
        forbidden = [("Forbidden", ", ".join(map(plain, self.forbidden)))] if self.forbidden else []
        return [(name, with_wide_spaces(text)) for name, text in summary.facts(self.rules)] + forbidden

    def leading_scores(self) -> list[tuple[str, str, str]]:
        """Those on held-out rows, and the chief ones on the data unless the rules were learnt from it."""
        if not self.evaluation or (self.held_out and self.table.repeats_stored):
            return self.held_out
        rows = counted(self.evaluation.rows, "row")
        where = f"on the {rows} of {'its own counts' if self.table.repeats_stored else 'the data'}"
        leading = _LEADING if self.evaluation.threshold is None else _LEADING_WITH_A_CUTOFF
        return self.held_out + [(name, value, where) for name, value, _ in self.headlines if name in leading]

    def data_words(self) -> str:
        """Which rows were measured, and against what."""
        assert self.evaluation
        found = self.evaluation
        against = f", against the column {plain(found.target)}" if found.unlabelled < found.rows else ""
        return f"On the {counted(found.rows, 'row')} of {found.table}{against}"

    def importances(self) -> list[tuple[str, str, float]]:
        """Each feature that matters, its share, and the length of its bar from 0 to 1."""
        if not has_support(self.counted):
            return []
        shares = importances(self.counted)
        named = [(plain(str(name)), part) for name, part in shares[shares > 0].items()]
        if rest := named[_MOST_IMPORTANCES:]:
            named[_MOST_IMPORTANCES:] = [(counted(len(rest), "other"), sum(part for _, part in rest))]
        return [(name, share(part), part / max(part for _, part in named)) for name, part in named]

    def printed_rules(self) -> int:
        """An ensemble would fill hundreds of pages, so only its first trees are printed."""
        entries = self.table.entries
        if self.table.listing.trees == 1 or len(entries) <= _PRINTED_OF_AN_ENSEMBLE:
            return len(entries)
        cut_tree = entries[_PRINTED_OF_AN_ENSEMBLE].tree
        return sum(entry.tree < cut_tree for entry in entries) or _PRINTED_OF_AN_ENSEMBLE

    def search_index(self) -> dict[str, Any]:
        """The names of all features, and for each listed rule the indices of those that it reads."""
        indices = {name: index for index, name in enumerate(self.rules.schema)}
        reads = [[indices[name] for name in names] for names in self.table.features_read()]
        return {"names": list(indices), "reads": reads}

    def figure(self) -> Figure | None:
        try:
            return figure_of(self.counted, self.events)
        except ExportError as error:
            log.warning(f"The picture is left out. {error}")
            return None


def _only_in_data(name: str, rules: RuleSet, data: Any) -> bool:
    """`check` takes a column that the rules do not know for a misspelling, which the data may disprove."""
    if data is None or name.strip().casefold() in map(str.casefold, rules.schema):
        return False
    from treerules.tables.header import is_stream
    from treerules.tables.names import AbsentColumn
    from treerules.tables.reading import chunks

    with suppress(AbsentColumn), closing(chunks(data, [Feature(name, Kind.ANY)])) as parts:
        return not is_stream(data) and name in next(parts).columns
    return False


def notebook_html(rules: RuleSet) -> str:
    """The picture, and the first rules under it."""
    table, how = RuleTable(rules, None, _RULES_IN_A_NOTEBOOK).grid, summary.how_it_decides(rules)
    how += f" It predicts {cutoff_words(rules)}." * (rules.threshold is not None)
    try:
        picture = drawing((ScorecardPicture(rules) if rules.terms else Picture(rules)).dot()).inline()
    except ExportError as error:
        log.warning(f"The picture is left out. {error}")
        picture = None
    return render("notebook.html.j2", picture=picture, table=table, size=rules.size, how=how)
