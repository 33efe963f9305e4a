"""What each command does. The library is imported late, so that --help is quick."""

import inspect
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import musvmstat
from musvmstat.cli.usage import UsageError, flag
from musvmstat.core.errors import InputError
from musvmstat.core.files import write_atomically

if TYPE_CHECKING:
    import pandas as pd

    from musvmstat.training.study import Study

METHODS = ("musvm", "logit", "max_utility", "svm", "quantile_svm")
_PAYOFFS = ("true_positive", "false_positive", "false_negative", "true_negative")
_READING = (
    *("sep", "decimal", "encoding", "sheet", "dayfirst"),
    *("missing", "text", "skip", "nrows", "drop"),
)
# `--missing` names the cells that are missing, and with these words what the fit does about them.
_TREATMENTS = ("model", "drop")
_NOT_FOR_THE_METHOD = {
    *("run", "file", "formula", "method", "report", "save", "cutoff", "stake", "actions"),
    *("action", "no_data"),
    *_PAYOFFS,
    *_READING,
}


def demo(given: Namespace) -> None:
    """Decide which of a bank's clients to call: compare three rules and write marketing.html."""
    clients = musvmstat.datasets.load("bank_marketing")
    train = clients.sample(frac=0.2, random_state=0)
    test = clients.drop(train.index)
    profit = musvmstat.Utility(
        true_positive="0.03 * pmin(pmax(balance, 0), 5000) - 5",
        false_positive=-5,
        actions=("skip", "call"),
    )
    formula = "subscribed ~ . - duration - contacts - day"
    fitted = musvmstat.musvm(formula, train, profit)
    print(fitted.summary(), end="\n\n", flush=True)
    rules = {
        "logit": musvmstat.logit(formula, train, profit),
        "MU-SVM": fitted,
        "auto": musvmstat.musvm(formula, train, profit, kernel="auto"),
    }
    comparison = musvmstat.compare(rules, test)
    print(comparison, flush=True)
    _tell(fitted.report("marketing.html", test, comparison, title="Whom to call", psi_max=(145, 5)))


def fit(given: Namespace) -> None:
    """Fit a rule to a data file, and print its summary."""
    from musvmstat.output.writing import check_destination

    method = getattr(musvmstat, given.method)
    options = _set(given, (name for name in vars(given) if name not in _NOT_FOR_THE_METHOD))
    if (utility := _utility(given)) is not None:
        options["utility"] = utility
    if given.cluster is not None and len(given.cluster) == 1:
        options["cluster"] = given.cluster[0]
    for treatment in (word for word in given.missing or () if word in _TREATMENTS):
        options["missing"] = treatment
    given.missing = [cell for cell in given.missing or () if cell not in _TREATMENTS] or None
    if given.no_data and given.save is None:
        raise UsageError("--no-data needs --save.")
    _check_applicable(method, options)
    _check_outputs([given.file], [given.report, given.save])
    if given.report is not None:
        check_destination(given.report)
    data = musvmstat.read_data(given.file, **_set(given, _READING))
    fitted = method(given.formula, data, **options)
    summary = fitted.summary()
    # The files come first, so that a pipe into `head` cannot cut them off.
    if given.save is not None:
        _tell(fitted.save(given.save, data=not given.no_data))
    if given.report is not None:
        _tell(fitted.report(given.report))
    print(summary)


def summary(given: Namespace) -> None:
    """Print the summary of a saved fit."""
    print(musvmstat.load_fit(given.model).summary())


def predict(given: Namespace) -> None:
    """Apply a saved fit to a data file, and write one CSV row for each of its rows."""
    import pandas as pd

    from musvmstat.cli.answers import answers_for
    from musvmstat.cli.spreadsheet import to_csv
    from musvmstat.expressions.binding import no_such_column
    from musvmstat.storage.archive import load

    if given.cost is not None and given.budget is None:
        raise UsageError("--cost needs --budget.")
    _check_outputs([given.model, given.file], [given.output])
    study, ids = load(given.model), list(dict.fromkeys(given.id or ()))
    # An identifier such as 1.10 must be copied as it is written, unless the cost is read from it.
    used = {*study.schema.types, *(name for name in ids if name in (given.cost or ""))}
    given.text = [*(given.text or ()), *(name for name in ids if name not in used)]
    data = _new_data(given, study)
    if absent := [name for name in ids if name not in data]:
        raise no_such_column(absent[0], list(data))
    answers = answers_for(study, data, given.type, given.errors, given.budget, given.cost)
    if repeated := [name for name in ids if name in answers]:
        raise UsageError(f"--id names {repeated[0]!r}, as the output does. Rename that column.")
    content = to_csv(pd.concat([data[ids], answers], axis=1))
    if given.output is None:
        sys.stdout.buffer.write(content)
    else:
        _tell(write_atomically(given.output, content))


def evaluate(given: Namespace) -> None:
    """Estimate what a saved fit earns, from a data file with outcomes."""
    from musvmstat.cli.spreadsheet import to_csv
    from musvmstat.output.content import Document, Paragraph
    from musvmstat.output.frame_content import frame_table
    from musvmstat.output.renderers.text import render
    from musvmstat.results.fit import Fit
    from musvmstat.storage.archive import load

    _check_outputs([given.model, given.file], [given.output])
    options = _set(given, ("level", "psi_max", "weights", "by"))
    study, utility = load(given.model), _utility(given)
    table = Fit(study).evaluate(_new_data(given, study), utility=utility, **options)
    if given.output is not None:
        names = ["group", "row"][-table.index.nlevels :]
        _tell(write_atomically(given.output, to_csv(table.reset_index(names=names))))
    facts = table.attrs
    title = f"Rows scored: {facts['nobs']:,}. Rows with no decision: {facts['undecided']:,}."
    print(render(Document(title, [frame_table(table), *map(Paragraph, facts["notes"])])))


def export(given: Namespace) -> None:
    """Write a saved fit's rule as SQL or as a Python module."""
    _check_outputs([given.model], [given.path])
    _tell(musvmstat.load_fit(given.model).export(given.path, given.keep or ()))


def replicate(given: Namespace) -> None:
    """Rebuild Tables 1 to 4 of Sun (2024) by simulation."""
    from musvmstat import simulation

    simulation.replicate(given.output, **_set(given, ("reps", "tables", "methods", "n_jobs")))


def _set(given: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The options that were typed. The rest keep the library's defaults."""
    return {name: value for name in names if (value := getattr(given, name)) is not None}


def _new_data(given: Namespace, study: "Study") -> "pd.DataFrame":
    """FILE, read with the fit's knowledge of its columns. Messages count its rows from 1."""
    from musvmstat.inputs.files import read_for_fit

    data = read_for_fit(given.file, study.schema.types, **_set(given, _READING))
    return data.set_axis(range(1, len(data) + 1))


def _utility(given: Namespace) -> "musvmstat.Utility | None":
    payoffs = _set(given, _PAYOFFS)
    if given.action is not None:
        if others := _set(given, (*_PAYOFFS, "cutoff", "stake", "actions")):
            raise UsageError(f"Give either --action or {flag(next(iter(others)))}, not both.")
        table = {name.strip(): (low.strip(), high.strip()) for name, low, high in given.action}
        if len(table) < len(given.action):
            raise UsageError("--action names an action twice. Give each a name of its own.")
        return musvmstat.Utility.from_table(table)
    if given.cutoff is not None:
        if payoffs:
            raise UsageError(f"Give either --cutoff or {flag(next(iter(payoffs)))}, not both.")
        stake = 1 if given.stake is None else given.stake
        return musvmstat.Utility.from_cutoff(given.cutoff, stake, actions=given.actions)
    if given.stake is not None:
        raise UsageError("--stake needs --cutoff.")
    if not payoffs and given.actions is None:
        return None
    payoffs = payoffs or {"false_positive": -1, "false_negative": -1}
    return musvmstat.Utility(**payoffs, actions=given.actions)


def _check_applicable(method: Callable[..., Any], options: Iterable[str]) -> None:
    for name in options:
        if name not in inspect.signature(method).parameters:
            what = "Payoffs and actions do" if name == "utility" else f"{flag(name)} does"
            raise UsageError(f"{what} not apply to --method {method.__name__}.")


def _check_outputs(inputs: list[str], outputs: list[str | None]) -> None:
    """Before any long work, refuse an output that cannot be written or would replace a file."""
    taken = {Path(name).expanduser().resolve() for name in inputs}
    for name in outputs:
        if name is None:
            continue
        path = Path(name).expanduser().resolve()
        if path in taken:
            raise UsageError(f"{name} is named twice, and would be overwritten. Use another name.")
        if path.is_dir() or not path.parent.is_dir():
            reason = "it is a folder" if path.is_dir() else "its folder does not exist"
            raise InputError(f"Cannot write {name}: {reason}.")
        taken.add(path)


def _tell(path: Path) -> None:
    print(f"Wrote {path}", file=sys.stderr)
