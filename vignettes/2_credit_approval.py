# %% [markdown]
# # Credit approval by net present value
#
# A credit score ranks applicants by risk, but a lender's profit also depends on the size and the
# term of each loan. In the style of Lieli and White, we value each loan of the German credit
# data by its net present value (NPV), undo the oversampling of bad loans, and compare five ways of
# learning whom to approve. The contract terms and the default rate are our own assumptions, so the
# results illustrate the methods and are not comparable with theirs.
#
# ## The value of a loan
#
# A loan of amount $A$ is repaid in $m$ equal monthly installments at the rate $r$, and the lender
# discounts at $d$. With the annuity factor $v(i, m) = (1 - (1 + i)^{-m}) / i$, the installment is
# $A / v(r, m)$. A bad loan yields only a share $s$ of the installments' value. So
#
# $$ U(1, 1, x) = A \left( \frac{v(d, m)}{v(r, m)} - 1 \right), \qquad
# U(1, -1, x) = A \left( s \, \frac{v(d, m)}{v(r, m)} - 1 \right), $$
#
# and a rejection is worth zero. A payoff may use your own functions and constants.

# %% tags=["parameters"] small={"folds": 2, "start": 0.9, "step": 100}
import matplotlib.pyplot as plt
import pandas as pd

from musvmstat import Utility, compare, datasets, logit, max_utility, musvm

interest, discount, recovery = 0.14, 0.06, 0.5  # two annual rates, and the share s
default_rate = 0.10  # among applicants
folds, start, step = 10, 0.3, 100  # of cross-validation and of forward validation


# %%
def annuity(annual_rate, months):
    return (1 - (1 + annual_rate / 12) ** -months) / (annual_rate / 12)


value = "annuity(discount, duration) / annuity(interest, duration)"
npv = Utility(
    true_positive=f"amount * ({value} - 1)",
    false_positive=f"amount * (recovery * {value} - 1)",
    actions=("reject", "approve"),
)
loans = datasets.load("german_credit")
payoffs = npv.table(loans)

# %% tags=["hide-input"] caption="The cutoff depends on the term alone, and the stake mostly on the amount. Each point is a loan."
figure, (left, right) = plt.subplots(1, 2, figsize=(6.8, 2.6))
left.plot(loans["duration"], payoffs["c"], ".", rasterized=True)
left.set(xlabel="term, months", ylabel="cutoff c(x)")
right.plot(loans["amount"], payoffs["b"], ".", markersize=3, rasterized=True)
right.set(xlabel="amount, DM", ylabel="stake b(x), DM")
figure

# %% tags=["prose"]
shortest, longest = loans["duration"].idxmin(), loans["duration"].idxmax()
print(f"""
A loan of {loans.duration[shortest]} months pays only if it is repaid with probability
{payoffs.c[shortest]:.2f}; one of {loans.duration[longest]} months needs {payoffs.c[longest]:.2f}. No
single threshold on a credit score can be right for both.

## Oversampled bad loans

In the sample {1 - loans.repaid.mean():.0%} of the loans are bad, by design. We assume that
{default_rate:.0%} of applicants are, and weight each loan by its outcome's share in the population
over its share in the sample. The weights enter every fit, fold and average.
""")

# %%
bad = loans["repaid"] == 0
loans["weight"] = bad * default_rate / bad.mean() + ~bad * (1 - default_rate) / (~bad).mean()
loans["no_account"] = 1 * (loans["checking"] == "no account")
loans["overdrawn"] = 1 * (loans["checking"] == "below 0 DM")

formula = "repaid ~ log(amount) + duration + age + installment_rate + no_account + overdrawn"
fit = musvm(formula, loans, npv, weights="weight", cv=folds)
unweighted = fit.update(weights=None)

# %% tags=["prose"]
approved = [
    loans["weight"][rule.predict() == 1].sum() / len(loans) for rule in (fit, unweighted)
]
print(f"""
Taken at face value, the sample says that lending is {(1 - loans.repaid.mean()) / default_rate:.0f} times
as risky as we assume, and the unweighted rule approves {approved[1]:.0%} of applicants instead of
{approved[0]:.0%}. A logit can repair this afterwards by moving its intercept. A rule
that estimates only a boundary cannot: the weights must enter the fit.
""")

# %% [markdown]
# ## Five rules
#
# - **Logit**: maximum likelihood, cut at $c(x)$. It is efficient if the model is right.
# - **MU**: Elliott and Lieli's (2013) estimator, the linear rule with the highest NPV in the sample.
#   Its objective is a step function, which we maximize by a search.
# - **Penalized MU**: the same for a linear and a quadratic rule, between which Su's (2021) penalty
#   for complexity chooses.
# - **MU-SVM**: Sun's (2024) convex version of MU, with a ridge penalty.
# - **Anchored**: an MU-SVM with a Gaussian kernel, shrunk toward the logit.

# %%
shared = {"weights": "weight", "cv": folds}
rules = {
    "logit": logit(formula, loans, npv, **shared),
    "MU": max_utility(formula, loans, npv, **shared),
    "penalized MU": max_utility(formula, loans, npv, degree=[1, 2], **shared),
    "MU-SVM": fit,
    "anchored": fit.update(kernel="rbf", anchor="logit"),
}

# %% [markdown]
# In the sample, MU is the best linear rule by construction. To see what the rules earn out of
# sample we use forward validation: the loans are shuffled, and each block is decided by rules that were fitted
# and tuned on the blocks before it. Its intervals cover more reliably than cross-validation's.

# %%
result = compare(rules, start=start, step=step)
print(result)

# %% caption="NPV an applicant out of sample, less the logit's, with 95% intervals."
result.plot()

# %% tags=["hide-input"] caption="NPV an applicant, in DM"
earned = pd.DataFrame(
    {
        "in sample": {
            name: (rule.augment()[".utility"] * loans["weight"]).mean()
            for name, rule in rules.items()
        },
        "out of sample": result.table["mean_utility"][list(rules)],
    }
)
earned["shortfall"] = earned["in sample"] - earned["out of sample"]
print(earned)

# %% tags=["prose"]
table = result.table.loc[list(rules)]
rivals, constant = table.drop("logit"), result.table["mean_utility"].drop(list(rules))
best, overfit = table["mean_utility"].idxmax(), earned["shortfall"].idxmax()
beaten = (rivals["difference"] < 0).sum()
clear = rivals.index[(rivals["lower"] > 0) | (rivals["upper"] < 0)]
print(f"""
## What we learn

The best rule in the sample is *{earned["in sample"].idxmax()}*, and the best out of sample is
*{best}*, with {table.mean_utility[best]:.1f} DM an applicant against {constant.max():.1f} for the
policy "{constant.idxmax()}". The largest shortfall, {earned.shortfall[overfit]:.1f} DM, belongs to
*{overfit}*. Shortfalls measure overfitting only roughly, since forward validation fits to fewer
loans and scores only {result.nobs} of them. On all loans, Su's penalty chooses the
{"linear rule, which is plain MU" if rules["penalized MU"].degree == 1 else "quadratic rule"}.

**The logit beats {"all" if beaten == len(rivals) else beaten or "none"} of its {len(rivals)} rivals.** By the paired
intervals, {" and ".join(clear) or "none of them"} can be told apart from it. The widest interval spans
{(rivals.upper - rivals.lower).max():.0f} DM. Profit here turns on a few large bad loans, and the sample
has only {bad.sum()} bad loans in all, so a ranking on these data deserves little trust.

Two cautions apply to every rule. All these loans were granted, so they say nothing about applicants
whom the bank turned away. And the default rate and the recovery share are assumed: vary them
before you act on the result.
""")

# %% [markdown]
# ## References
#
# - Sun, Y. (2024). *Support Vector Decision Making*. UC San Diego. It describes and cites the
#   estimators of Elliott and Lieli (2013) and Su (2021).
# - Hofmann, H. *Statlog (German Credit Data)*. UCI Machine Learning Repository, CC BY 4.0.
