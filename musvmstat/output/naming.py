"""What a fit, its variables, outcomes and actions are called in output."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from musvmstat.core.functions import UserFunction
from musvmstat.core.targets import Decision, Quantile
from musvmstat.estimators.likelihood import Likelihood
from musvmstat.estimators.machine import Machine
from musvmstat.output.content import Span, Text
from musvmstat.output.frame_content import label_text
from musvmstat.output.numbers import number
from musvmstat.training.study import Study


@dataclass(frozen=True)
class Names:
    study: Study
    labels: Mapping[str, str] = field(default_factory=dict)

    def term(self, name: str) -> str:
        """A column, term or expression, with each labelled variable in it renamed."""
        if not self.labels:
            return name
        return self._pattern.sub(lambda found: self.labels.get(found[1] or "", found[0]), name)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        keys = "|".join(map(re.escape, sorted(self.labels, key=len, reverse=True)))
        # A level in brackets or quotes, and a function, may be spelt like a variable.
        return re.compile(rf"""`?(?<![\w.])({keys})(?![\w.(])`?|\[[^\]]*\]|"[^"]*"|'[^']*'""")

    def coefficient(self, name: str) -> str:
        """A term for a reader who does not know patsy's mark of a treatment contrast."""
        return self.term(name).replace("[T.", " [")

    @property
    def outcome(self) -> str:
        return self.term(self.study.schema.outcome)

    def event(self, y: float) -> str:
        """The outcome coded `y`, as in "repaid = 1"."""
        level = self.study.schema.levels[int(y > 0)]
        return f"{self.outcome} = {level_name(level)}"

    def action(self, a: float) -> str:
        utility = self.study.schema.utility
        assert utility is not None
        return (utility.actions or ("-1", "+1"))[int(a > 0)]

    def action_text(self, a: float) -> Text:
        """An action within a sentence."""
        is_named = self.action(a) not in ("-1", "+1")
        return Span("emphasis" if is_named else "number", self.action(a))


def level_name(level: object) -> str:
    return f"{level:.10g}" if isinstance(level, float) else label_text(level)


def method_name(study: Study) -> str:
    estimator, degree = study.spec.estimator, int(study.model.learnt.setting.get("degree", 1))
    shape = "linear" if degree == 1 else f"polynomial of degree {degree}"
    if isinstance(estimator, Likelihood):
        return f"{estimator.link.capitalize()} cut at c(x), {shape}"
    if not isinstance(estimator, Machine):
        return f"Maximum-utility rule (Elliott and Lieli), {shape}"
    if isinstance(estimator.kernel, UserFunction):
        name = estimator.kernel.name
        shape = "own kernel" if name == "kernel" else f"own kernel {name}"
    elif estimator.kernel == "rbf":
        shape = "Gaussian kernel"
    elif study.is_localized and len(estimator.degree) > 1:
        shape = "polynomial"
    parts = [_machine_name(estimator), shape]
    parts += ["localized"] * study.is_localized
    parts += ["anchored at the logit"] * (study.anchor is not None)
    return ", ".join(parts)


def _machine_name(machine: Machine) -> str:
    if isinstance(machine.loss, Quantile):
        return f"SVM for the {number(machine.loss.level)} quantile"
    if machine.loss == Decision("utility"):
        return "Maximum-utility SVM"
    costs = "class" if machine.loss == Decision("class") else "equal"
    return f"{'L1' if machine.solver == 'l1' else 'L2'}-SVM with {costs} costs"


def parameter(name: str) -> Text:
    """A tuning parameter's symbol."""
    return name if name == "degree" else Span("math", f"\\{name}")
