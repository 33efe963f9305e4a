# %% [markdown]
# # What the bounds do and do not say
#
# Sun (2024) proves that, with high probability, an MU-SVM's expected loss is at most its loss in the
# sample plus terms that can be computed. It is tempting to report such a bound as one would a
# confidence limit. Here we compute the bounds in a design where the truth is known, see how far from
# it they are, and show what to report instead.
#
# ## A fit that meets the conditions
#
# A rule's loss is $\psi(y, x)$ when its action is wrong, and zero otherwise. In Preference 1 of the
# paper every mistake loses 10. With probability $1 - \delta$, Theorem 4 says that
#
# $$ \text{expected loss} \le \text{ramp loss in the sample} + \text{complexity} + \text{confidence}. $$
#
# The ramp loss counts mistakes in full, and right decisions near the boundary in part. The
# complexity is of order $\psi_{\max} / \sqrt{n \mu}$. The theorem needs the class of rules and the
# largest possible values to be fixed before the sample is seen. So we do not standardize, we give
# our own grid, and we declare the limits: $K(x, x) + c^2$ is $1.25$ for a Gaussian kernel here, and a
# right action always pays 5.

# %% tags=["parameters"] small={"n": 200, "sizes": [100, 200]}
import numpy as np
import pandas as pd
from scipy.stats import beta

from musvmstat import musvm
from musvmstat.simulation import preference

n, sizes = 1000, [250, 1000, 4000]

# %% caption="Bounds on the expected loss, at 95%"
design = preference(1)
train = design.sample(n, seed=1)
grid = 2.0 ** np.arange(-4, 13, 2) / n
fit = musvm("y ~ x", train, design.utility, kernel="rbf", tau=1, mu=grid, standardize=False)

limits = {"psi_max": 10, "kernel_max": 1.25, "utility_range": 0}
bounds = fit.bounds(**limits)
print(bounds.iloc[:, :3].join(bounds[["loss_bound", "vacuous", "guaranteed"]]))

# %% [markdown]
# Theorem 4 is for one fixed $\mu$ and one fixed ramp. Proposition 5 allows the ramp to be chosen from
# the data, and Corollary 6 allows the same for $\mu$. Since we cross-validated $\mu$, only the
# corollary is a guarantee. Because $P(x)$ and the distribution of $x$ are known, we can integrate
# to get the truth.

# %%
quantiles = (np.arange(4000) + 0.5) / 4000
everyone = pd.DataFrame({"x": 5 * beta.ppf(quantiles, 1, 1.3) - 2.5})
P = design.probability(everyone)


def true_loss(actions):
    return 10 * np.where(actions == 1, 1 - P, P).mean()


truth = true_loss(fit.predict(everyone))
oracle, constant = true_loss(np.sign(P - 0.5)), min(true_loss(1), true_loss(-1))

# %% tags=["prose"]
bound = bounds.loc["Corollary 6(i)", "loss_bound"]
print(f"""
The rule's true loss is {truth:.2f}. Someone who knew $P(x)$ would lose {oracle:.2f}, and the better
constant action loses {constant:.2f}. Corollary 6(i) guarantees a loss of at most **{bound:.1f}**, while
a rule that was wrong every time would lose 10. The bound is
{"true, and says nothing" if bound >= 10 else "below that trivial limit"}.

## Would another penalty, or more data, help?

A larger $\\mu$ shrinks the complexity term, but it also flattens the score toward a constant.
""")


# %%
def bound_and_truth(refit):
    bound = refit.bounds(**limits).loc["Theorem 4", "loss_bound"]
    return {"Theorem 4": bound, "true loss": true_loss(refit.predict(everyone))}


along = pd.DataFrame([bound_and_truth(fit.update(mu=mu)) for mu in grid], index=n * grid)

# %% tags=["hide-input"] caption="The bound and the truth for each fixed penalty. Both axes are logarithmic."
axes = along.plot(loglog=True, marker="o", markersize=4)
axes.axhline(10, color="black", linestyle="--", linewidth=1, label="always wrong")
axes.axhline(
    constant, color="grey", linestyle=":", linewidth=1, label="better constant action"
)
axes.set(xlabel="n \N{MULTIPLICATION SIGN} mu", ylabel="loss a row")
axes.legend()

# %% caption="Theorem 4 as the sample grows"
rows = {}
for name, power in {"mu = 1/n": -1, "mu = n^(-1/3)": -1 / 3}.items():
    for size in sizes:
        refit = fit.update(data=design.sample(size, seed=3), mu=size**power)
        rows[name, size] = bound_and_truth(refit)
growth = pd.DataFrame(rows).T
print(growth.rename(lambda size: f"n = {size}", level=1))

# %% tags=["prose"]
tightest = along["Theorem 4"].idxmin()
fast, slow = growth.loc["mu = 1/n"], growth.loc["mu = n^(-1/3)"]
useful = (along["Theorem 4"] < constant).sum()
print(f"""
The bound is lowest, at {along["Theorem 4"][tightest]:.1f}, where $n \\mu$ is {tightest:g} and the rule
truly loses {along["true loss"][tightest]:.2f}. At {useful or "none"} of the {len(along)} penalties does it
prove that the rule beats a constant action. Nor does the sample size help by itself. The paper's grid keeps
$n \\mu$ fixed as $n$ grows, so the complexity term stays where it is: from {sizes[0]} to {sizes[-1]} rows
the bound goes from {fast.iloc[0, 0]:.0f} to {fast.iloc[-1, 0]:.0f}. With a penalty that falls more
slowly the bound does shrink, from {slow.iloc[0, 0]:.1f} to {slow.iloc[-1, 0]:.1f}; at the largest size that
rule truly loses {slow.iloc[-1, 1]:.2f}, against {fast.iloc[-1, 1]:.2f}.

The theorem's use is qualitative. It holds for every rule in a large class and for every
distribution, and does not depend on the number of features. That explains why a penalty makes a rich
class safe to search. It was not built to measure one rule.

## What to report instead

One fixed rule is much easier to judge than a class. On rows that played no part in the fit,
`evaluate` gives an interval for the gain over the better constant action. With `psi_max` declared it
is a betting bound, which like Theorem 4 holds at every sample size. Without, it is the usual normal
interval, which is shorter but can fail when losses are rare and large.
""")

# %% caption="95% intervals for the gain over the better constant action"
found = {}
for size in (300, 1000, 3000, 10_000):
    holdout = design.sample(size, seed=4)
    betting = fit.evaluate(holdout, psi_max=10).loc["gain", ["lower", "upper"]]
    normal = fit.evaluate(holdout).loc["gain", ["lower", "upper"]]
    found[size] = pd.concat([betting.add_prefix("betting, "), normal.add_prefix("normal, ")])
intervals = pd.DataFrame(found).T.rename_axis("rows held out")
print(intervals)

# %% tags=["prose"]
gain = constant - truth
proven = intervals.index[intervals["betting, lower"] > 0]
covered = (intervals["betting, lower"] <= gain) & (gain <= intervals["betting, upper"])
verdict = (
    f"It first shows a positive gain with {proven[0]:,} held-out rows"
    if len(proven)
    else "It does not show a positive gain at any of these sizes"
)
print(f"""
The true gain is {gain:.2f}, and the betting interval covers it at {covered.sum()} of the
{len(covered)} sizes. {verdict}. By contrast, Corollary 6(i) says only that the gain exceeds
{constant - bound:.0f}. Where no rows can be spared, `validate` gives a large-sample interval by
forward validation.

So choose $\\mu$ by cross-validation, not by the bound; report an out-of-sample interval; and if you quote a
bound, quote the largest possible loss beside it. With the default settings `guaranteed` is False, because
the scaling and the limits then come from the sample.
""")

# %% [markdown]
# ## References
#
# - Sun, Y. (2024). *Support Vector Decision Making*. UC San Diego. Section 5.2 has the bounds.
# - The betting bound is due to Waudby-Smith and Ramdas (2024).
