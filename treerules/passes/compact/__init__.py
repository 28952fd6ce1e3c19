"""Any model, or a table, as one short first-match list. docs/compacting.md describes the method."""

from treerules.passes.compact.api import compact, compact_curve, short_list

__all__ = ["compact", "compact_curve", "short_list"]
