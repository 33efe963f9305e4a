"""Sun's maximum-utility SVM."""

from collections.abc import Callable
from typing import Any

from musvmstat.api import fitting, machines
from musvmstat.core.targets import Decision, Target
from musvmstat.core.validation import Grid
from musvmstat.inputs.schema import Schema
from musvmstat.learners.protocol import Learner
from musvmstat.learners.splits import Splitter
from musvmstat.results.fit import Fit
from musvmstat.utility import PayoffFunction, Utility


def musvm(
    formula: str,
    data: Any,
    utility: Utility | PayoffFunction | None = None,
    *,
    kernel: str | Callable[..., Any] = "linear",
    mu: Grid | str = None,
    tau: Grid = None,
    degree: Grid = None,
    rho: Grid = 0.5,
    include_cutoff: bool = True,
    standardize: bool = True,
    intercept: str | None = None,
    anchor: str | None = None,
    regions: Any = None,
    cv: Any = 10,
    cluster: Any = None,
    time: str | None = None,
    horizon: int = 1,
    select: str | None = None,
    weights: Any = None,
    positive: Any = None,
    solver: str = "auto",
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool | None = None,
) -> Fit:
    """Fit the maximum-utility SVM: a rule that chooses between two actions to earn the most.

    Parameters
    ----------
    formula : as in R, with a two-level outcome on the left.
    data : a pandas or polars frame, a dict of columns, or the path of a data file.
    utility : a `Utility`, or a function U(a, y, data). None gives both mistakes a loss of 1.
    kernel : "linear"; "poly", all monomials up to `degree`; "rbf", exp(-tau |x - x'|^2); or a
        function k(A, B) that returns the matrix of inner products of two sets of rows.
    mu, tau, degree, rho : a number is used as it is, and a sequence is cross-validated. None is a
        grid scaled to the data; for `degree` it is 3. `mu` may also be "paper", Sun's grid, or
        "rate", which shrinks as Dumpert's consistency theorem needs. A `rho` below 1/2 gives the
        positive class the wider margin.
    include_cutoff : whether -c(x) enters as a covariate, with a coefficient that is not negative.
    standardize : centre and scale the features and the cutoff. False is exactly Sun's problem.
    intercept : "free" or "penalized". None is "free", or "penalized" with `regions`.
    anchor : "logit" shrinks the rule toward a logit cut at c(x), instead of toward a constant.
    regions : fit a rule in each of several regions: their number, "auto", or `Regions(...)`.
    cv : a number of folds, a fold label for each row, or an object with a `split` method.
    cluster : a column whose groups stay together in every split and standard error.
    time, horizon : a column that orders the rows, and the periods until an outcome is known.
        Every split then looks only backward.
    select : "best" or "1se" go by held-out utility, as in cv.glmnet; "deviance" by a smoother
        criterion. None is "deviance" for a global nonlinear rule with one `rho`, else "best".
    weights : sampling weights: an array, a column, or an expression, which may use the outcome.
    positive : the outcome's level that is coded +1.
    solver : "quadprog" hands it the whole problem, as a reference for small samples.
    seed, n_jobs, progress : the same seed gives the same result for any number of workers.
        A progress bar shows on long work in a terminal, unless `progress` says otherwise.

    Examples
    --------
    >>> loans = datasets.load("german_credit")
    >>> profit = Utility(true_positive="0.01 * duration * amount", false_positive="-0.3 * amount")
    >>> fit = musvm("repaid ~ log(amount) + duration + checking", loans, profit)
    >>> fit.nobs, fit.converged
    (1000, True)
    """
    return fitting.fit("musvm", locals())


def _recipe(given: fitting.Arguments, schema: Schema, splitter: Splitter) -> tuple[Target, Learner]:
    machine = machines.machine(given, schema, Decision())
    return Decision(), machines.learner(given, schema, machine, Decision(), splitter)


fitting.register(musvm, _recipe)
