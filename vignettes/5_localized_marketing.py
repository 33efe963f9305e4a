# %% [markdown]
# # Whom to call: localized rules for a large sample
#
# A Gaussian kernel can find structure that a linear rule misses, but its cost grows at least with the
# square of the sample. Localized SVMs, which Dumpert studies, divide the covariates' space into
# regions, fit a rule in each, and blend the scores. We apply this to the 45,211 sales calls of a
# Portuguese bank, and then ask whether what was learnt survives the passage of time.
#
# ## The decision
#
# Suppose that a call costs 5 euros, and that a client who subscribes brings in 3% of his or her
# balance, counted up to 5,000 euros. These payoffs are illustrative. We leave out the call's
# duration and the number of calls, which are known only afterwards.

# %% tags=["parameters"] small={"every": 40, "folds": 2}
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from musvmstat import Utility, compare, datasets, logit, musvm

every, folds = 1, 5  # use every client, and five folds

# %%
clients = datasets.load("bank_marketing")[::every]
profit = Utility(
    true_positive="0.03 * pmin(pmax(balance, 0), 5000) - 5",
    false_positive=-5,
    actions=("skip", "call"),
)
formula = (
    "subscribed ~ age + log1p(pmax(balance, 0)) + housing_loan + personal_loan + contact"
    " + previous_outcome + month + day"
)
train = clients.sample(frac=0.7, random_state=0)
test = clients.drop(train.index)

# %% tags=["prose"]
payoffs = profit.table(clients)
hopeless = payoffs["true_positive"] <= 0
print(f"""
For {hopeless.mean():.0%} of the clients even a sale would not repay the call. There is nothing to
learn about them: they stay out of the MU-SVM's problem, and every rule skips them. For the rest, the
cutoff falls as low as {payoffs.c.min():.3f}, while {clients.subscribed.mean():.1%} of all clients subscribe.

## Regions

In region $b$, an MU-SVM with a Gaussian kernel gives a score $f_b$, with its own cross-validated
penalty and bandwidth. Regions overlap, and weights $w_b(x)$ that sum to one join them:
""")

# %% [markdown]
# $$ f(x) = \sum_b w_b(x) f_b(x), \qquad w_b(x) = 0 \text{ outside region } b. $$

# %%
local = musvm(formula, train, profit, kernel="rbf", regions="auto", cv=folds)
print(local.summary())

# %% [markdown]
# Dumpert also bounds how far bad data can move such a rule. `robustness` asks what would happen if
# a share of each region's rows were replaced by the worst possible ones, with the tuning held fixed.

# %%
robust = local.robustness(epsilon=0.01)

# %% tags=["prose"]
print(f"""
With 1% of such rows, the score in the median region could move by up to
{robust.maxbias.median():.3g}, where the margins are at 1 and -1. In the average region,
{robust.certified.mean():.0%} of the decisions are certain not to flip, and that counts the clients who are
skipped whatever their score. The bound is proportional to $1 / \\mu$, so a rule that is tuned for profit
gets a much weaker guarantee than a heavily penalized one would.
""")

# %% [markdown]
# ## On clients drawn at random
#
# A small region has few sales to learn from, and shares nothing with its neighbours. The other way
# to a large sample is `kernel="auto"`, which keeps all clients together and describes its learnt
# kernel by a limited number of features.

# %%
rules = {
    "logit": logit(formula, train, profit),
    "linear MU-SVM": musvm(formula, train, profit, cv=folds),
    "localized": local,
    "auto": musvm(formula, train, profit, kernel="auto", cv=folds),
}
at_random = compare(rules, newdata=test)
print(at_random)

# %% caption="Profit a client on the held-out clients, less the logit's, with 95% intervals."
at_random.plot()

# %% [markdown]
# ## On later clients
#
# The rows are in order of date, and the bank's success changed greatly. A random split lets a rule
# recognize a good period by its month and day, which is of no use for next year's calls.

# %% tags=["hide-input"] caption="The share of clients who subscribed, in fifty consecutive blocks of calls. The line divides the earlier calls from the later."
blocks = np.arange(len(clients)) * 50 // len(clients)
figure, axes = plt.subplots(figsize=(6.8, 2.4))
axes.bar(np.arange(1, 100, 2), 100 * clients["subscribed"].groupby(blocks).mean(), width=1.7)
axes.axvline(70, color="black", linestyle="--", linewidth=1)
axes.set(xlabel="percent of calls made so far", ylabel="subscribed, %", xlim=(0, 100))
figure

# %% [markdown]
# So we refit on the first 70% of the calls and score the rest. We drop the date from the formula,
# since the later calls fall in months that the earlier ones do not all cover.

# %%
earlier, later = clients[: len(train)], clients[len(train) :]
undated = ". ~ . - month - day"
refitted = {name: fit.update(undated, data=earlier) for name, fit in rules.items()}
in_time = compare(refitted, newdata=later)
print(in_time)

# %% tags=["hide-input"] caption="Profit a client, in euros"
everyone = payoffs["true_positive"].where(clients["subscribed"] == 1, -5).where(~hopeless, 0)
earned = pd.DataFrame(
    {
        "random split": at_random.table["mean_utility"],
        "later calls": in_time.table["mean_utility"],
    }
).loc[list(rules)]
earned.loc["call all who could pay"] = [
    everyone[test.index].mean(),
    everyone[later.index].mean(),
]
print(earned)


# %% tags=["prose"]
def against_logit(result, name):
    row = result.table.loc[name]
    size = f"{abs(row.difference):.3f} euros a client (standard error {row.se:.3f})"
    if row.difference == 0:
        return "earns the same as the logit"
    if row.p_adjusted >= 0.05:
        return f"differs from the logit by only {size}, which is within noise"
    return (
        f"beats the logit by {size}"
        if row.difference > 0
        else f"**trails the logit** by {size}"
    )


beaten = earned["later calls"][list(rules)] < earned["later calls"].iloc[-1]
print(f"""
## What we learn

On the random split the localized rule {against_logit(at_random, "localized")}. The learnt kernel
{against_logit(at_random, "auto")}. On later calls the localized rule
{against_logit(in_time, "localized")}, and the learnt kernel
{against_logit(in_time, "auto")}.

Now look at the last row of the table. The share who subscribe went from
{earlier.subscribed.mean():.1%} in the earlier calls to {later.subscribed.mean():.1%} in the later ones,
and on those, calling everyone whose balance could repay the call beats
{"all" if beaten.all() else beaten.sum() or "none"} of the {len(rules)} fitted rules. No estimator protects against a change in the population, and the intervals
above, which treat clients as independent draws, do not measure that risk. Validate in the order
in which the rule will be used.
""")

# %% [markdown]
# ## References
#
# - Dumpert, F. *Universal Consistency and Robustness of Localized Support Vector Machines*.
# - Sun, Y. (2024). *Support Vector Decision Making*. UC San Diego.
# - Moro, S., P. Rita and P. Cortez (2014). *Bank Marketing*. UCI Machine Learning Repository, CC BY 4.0.
