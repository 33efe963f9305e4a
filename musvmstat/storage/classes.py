"""The only classes that a saved fit may hold, under their tags in the file.

Tags and field names are part of the file format. A class may move or be renamed, but its tag
stays; a new field needs a default, which older files then get. See docs/saved-fits.md.
"""

from musvmstat.core import bases, blend, choice, kernels, partitions, rules, scaling, targets
from musvmstat.estimators import anchored, laddered, likelihood, machine, max_utility
from musvmstat.expressions import binding, columns, scope
from musvmstat.expressions.payoffs import Payoffs
from musvmstat.inputs import clock, encoder, novelty, rows, schema, variables
from musvmstat.learners import discrepancy, localized, protocol, regions, splits, tuned
from musvmstat.training import model, study
from musvmstat.utility import Utility

CLASSES: dict[str, type] = {
    # The whole
    "Study": study.Study,
    "Call": study.Call,
    "Unsaved": study.Unsaved,
    "Spec": model.Spec,
    "Model": model.Model,
    # Formulas, payoffs and rows
    "Schema": schema.Schema,
    "Variable": variables.Variable,
    "Encoder": encoder.Encoder,
    "Clock": clock.Clock,
    "Range": novelty.Range,
    "Rows": rows.Rows,
    "Expression": binding.Expression,
    "Captured": scope.Captured,
    "Lookup": scope.Lookup,
    "ColumnType": columns.ColumnType,
    "Utility": Utility,
    "Payoffs": Payoffs,
    # Targets, estimators and learners
    "Decision": targets.Decision,
    "Choice": choice.Choice,
    "Laddered": laddered.Laddered,
    "Quantile": targets.Quantile,
    "Machine": machine.Machine,
    "Likelihood": likelihood.Likelihood,
    "MaxUtility": max_utility.MaxUtility,
    "Anchored": anchored.Anchored,
    "Tuned": tuned.Tuned,
    "Discrepancy": discrepancy.Discrepancy,
    "Splitter": splits.Splitter,
    "LearntByRegion": protocol.Learnt,
    "Learnt": protocol.Learnt,
    "Tuning": protocol.Tuning,
    "Penalties": protocol.Penalties,
    "HeldOut": protocol.HeldOut,
    # Localized fits
    "Regions": regions.Regions,
    "Localized": localized.Localized,
    "Region": protocol.Region,
    "Blend": blend.Blend,
    "Levels": partitions.Levels,
    "Tree": partitions.Tree,
    "Voronoi": partitions.Voronoi,
    # Rules
    "Expansion": rules.Expansion,
    "Threshold": rules.Threshold,
    "Corrected": rules.Corrected,
    "Averaged": rules.Averaged,
    "Certificate": rules.Certificate,
    "SeriesBasis": bases.SeriesBasis,
    "KernelBasis": bases.KernelBasis,
    "Gaussian": kernels.Gaussian,
    "UserKernel": kernels.UserKernel,
    "Scaling": scaling.Scaling,
}
