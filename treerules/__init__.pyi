# For type checkers. At run time these come from `api/names.py`.
import treerules.api.simplifying
import treerules.audit.check
import treerules.audit.diff.compare
import treerules.audit.explain.compute
import treerules.audit.explain.shap
import treerules.audit.importances
import treerules.audit.metrics.compute
import treerules.audit.report.export
import treerules.audit.report.pictures
import treerules.audit.report.spreadsheets
import treerules.audit.verify.run
import treerules.importers.conversion
import treerules.importers.sql.reader
import treerules.learn.compact
import treerules.targets.python.export
import treerules.targets.sql.export
import treerules.targets.text.export
from treerules.api.estimators import ForestClassifier as ForestClassifier
from treerules.api.estimators import ForestRegressor as ForestRegressor
from treerules.api.estimators import TreeClassifier as TreeClassifier
from treerules.api.estimators import TreeRegressor as TreeRegressor
from treerules.api.models import taking_models
from treerules.database.table import in_database as in_database
from treerules.language.parser import load as load
from treerules.language.parser import parse as parse
from treerules.learn.fit import fit as fit
from treerules.learn.splits import splits as splits
from treerules.model.ruleset import RuleSet as RuleSet
from treerules.util.date_format import taking_date_format
from treerules.util.errors import TreeRulesError as TreeRulesError
from treerules.util.progress import TreeRulesWarning as TreeRulesWarning
from treerules.util.table_file import TableFile as TableFile

__version__: str
check = taking_models(treerules.audit.check.check)
compact = taking_models(treerules.learn.compact.compact)
compact_curve = taking_models(treerules.learn.compact.compact_curve)
convert = taking_date_format(treerules.importers.conversion.convert)
diff = taking_models(treerules.audit.diff.compare.diff)
evaluate = taking_models(treerules.audit.metrics.compute.evaluate)
explain = taking_models(treerules.audit.explain.compute.explain)
from_sql = taking_date_format(treerules.importers.sql.reader.from_sql)
importances = taking_models(treerules.audit.importances.importances)
save = taking_models(treerules.targets.text.export.save)
shap_values = taking_models(treerules.audit.explain.shap.shap_values)
simplify = taking_models(treerules.api.simplifying.simplify)
to_csv = taking_models(treerules.audit.report.spreadsheets.to_csv)
to_dot = taking_models(treerules.audit.report.pictures.to_dot)
to_frame = taking_models(treerules.audit.report.export.to_frame)
to_html = taking_models(treerules.audit.report.export.to_html)
to_markdown = taking_models(treerules.audit.report.export.to_markdown)
to_png = taking_models(treerules.audit.report.pictures.to_png)
to_python = taking_models(treerules.targets.python.export.to_python)
to_sql = taking_models(treerules.targets.sql.export.to_sql)
to_svg = taking_models(treerules.audit.report.pictures.to_svg)
to_text = taking_models(treerules.targets.text.export.to_text)
to_xlsx = taking_models(treerules.audit.report.spreadsheets.to_xlsx)
verify = taking_models(treerules.audit.verify.run.verify)
