# %% [markdown]
# # Getting started
#
# A lender does not need to know the probability that a loan is repaid. It needs to know whether
# that probability is high enough, and "high enough" differs from loan to loan. This vignette
# states such a problem, fits the maximum-utility support vector machine (MU-SVM) of Sun (2024),
# and asks what the rule earns on loans that it has not seen.
#
# ## The decision
#
# An action $a = \pm 1$ is chosen after covariates $x$ are seen and before the outcome $y = \pm 1$
# is. It pays $U(a, y, x)$. Let $\psi(y, x)$ be what the wrong action loses when the outcome is $y$.
# Then $a = 1$ is the better action exactly when
#
# $$ \Pr(y = 1 \mid x) > c(x) = \frac{\psi(-1, x)}{b(x)}, \qquad b(x) = \psi(1, x) + \psi(-1, x). $$
#
# We call $c(x)$ the cutoff and $b(x)$ the stake. In the German credit data, suppose that a repaid
# loan earns 1% of its amount a month, a bad one loses 30%, and a rejection pays nothing. These
# payoffs are illustrative. Each is an expression in the data's columns.

# %% caption="Payoffs, stake and cutoff of the first four loans, in Deutsche Mark (DM)"
from musvmstat import Utility, compare, datasets, load_fit, logit, musvm

loans = datasets.load("german_credit")
profit = Utility(
    true_positive="0.01 * duration * amount",
    false_positive="-0.3 * amount",
    actions=("reject", "approve"),
)
payoffs = profit.table(loans)[["true_positive", "false_positive", "b", "c"]]
print(loans[["amount", "duration"]].join(payoffs).head(4))

# %% tags=["prose"]
print(f"""
The cutoff runs from {payoffs.c.min():.2f} to {payoffs.c.max():.2f}: a long loan earns enough to be
worth a greater risk. The largest stake is {payoffs.b.max() / payoffs.b.min():.0f} times the
smallest. A classifier that counts errors ignores both facts.
""")

# %% [markdown]
# ## The fit
#
# The rule approves where a score $f(x) = \kappa_0 + x'\kappa - \kappa_c c(x)$ is positive. The MU-SVM
# chooses it to minimize a hinge loss, weighted by what each mistake would cost, plus a penalty:
#
# $$ \sum_i \frac{\psi_i}{\sum_j \psi_j} \max\{0, 1 - y_i f(x_i)\}
# + \frac{\mu}{2} (\|\kappa\|^2 + \kappa_c^2), \qquad \kappa_c \ge 0. $$
#
# We set 30% of the loans aside, and fit to the rest. Formulas are written as in R.

# %%
train = loans.sample(frac=0.7, random_state=0)
test = loans.drop(train.index)

formula = (
    "repaid ~ log(amount) + duration + checking + history + savings + purpose + age"
    " + installment_rate"
)
fit = musvm(formula, train, utility=profit)
print(fit.summary())

# %% [markdown]
# The coefficients have no standard errors, because no theory supplies them. What can be estimated,
# with an interval, is what the rule earns. The penalty $\mu$ was chosen by that same yardstick:
# the mean payoff in ten-fold cross-validation.

# %% caption="Cross-validated profit a loan along the path of $\\mu$."
fit.plot("cv")

# %% tags=["prose"]
print(f"""
The rule is determined by its support vectors: the {len(fit.support_vectors)} of {fit.nobs} loans that
lie on the margin or on its wrong side. The others carry no weight, however safe or hopeless they
are, whereas a logit gives every loan a say.
""")
if (values := fit.fittedvalues.round(6).nunique()) < 20:
    print(f"""
Here the score takes only {values} values. With dummy variables the hinge loss often settles on such a
rule: it sorts applicants into a few groups, and does not rank them as a credit score would.
""")

# %% caption="The scores of the training loans, against the margins at $\\pm 1$."
fit.plot("margin")

# %% [markdown]
# ## What it earns
#
# The cross-validated figure in the summary is somewhat hopeful, since it also chose $\mu$. The
# loans that we set aside give an unbiased one. The *gain* is over the better of approving
# everyone and rejecting everyone.

# %% caption="Profit a loan on the held-out loans, in DM, with 95% intervals"
earned = fit.evaluate(test)
print(earned)

# %% [markdown]
# The natural rival is a logit whose fitted probability is cut at $c(x)$. A third rule lies between
# the two: `anchor="logit"` shrinks the MU-SVM toward the logit's rule instead of toward a constant,
# and keeps the logit unless cross-validation gives reason to leave it. `compare` pairs the rules
# loan by loan.

# %%
rules = {
    "logit": logit(formula, train, profit),
    "MU-SVM": fit,
    "anchored": fit.update(anchor="logit"),
}
result = compare(rules, newdata=test)
print(result)

# %% tags=["prose"]
gain, lead = earned.loc["gain"], result.table.loc["MU-SVM"]
clear = lead.lower > 0 or lead.upper < 0
print(f"""
The MU-SVM gains {gain.estimate:.0f} DM a loan over the better constant action, and the interval
{"excludes" if gain.lower > 0 or gain.upper < 0 else "includes"} zero. On these loans
**{"the logit" if lead.difference < 0 else "the MU-SVM"} earns more**, by {abs(lead.difference):.0f} DM
a loan with a standard error of {lead.se:.0f}, which is {"more" if clear else "no more"} than chance
would explain. The two rules differ on {lead.disagreements:.0f} of the {len(test)} loans, and only
those loans carry information about the difference.

The MU-SVM has the advantage when the logit is wrong where it matters, near the cutoff; the vignette
on likelihood and decisions shows such cases. When the logit is about right it uses the data more
efficiently. Since one seldom knows which holds, every summary shows the logit beside the fit.
""")

# %% [markdown]
# ## Using the rule
#
# A fit writes a self-contained report for a co-author, and a file from which another process can
# decide next month's applications.

# %% caption="Decisions on four held-out loans"
fit.report("credit.html", newdata=test)
fit.save("credit.musvm")

rule = load_fit("credit.musvm")
applicants = test.drop(columns="repaid").head(4)
decisions = rule.predict(applicants, type="label")
print(applicants[["amount", "duration", "checking", "savings"]].assign(decision=decisions))

# %% [markdown]
# ## References
#
# - Sun, Y. (2024). *Support Vector Decision Making*. UC San Diego.
# - Hofmann, H. *Statlog (German Credit Data)*. UCI Machine Learning Repository, CC BY 4.0. Bad
#   loans are oversampled, which the vignette on credit approval corrects. Some category labels are
#   known to be wrong, so do not interpret them: see `datasets.describe("german_credit")`.
