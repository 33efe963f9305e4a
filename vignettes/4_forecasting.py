# %% [markdown]
# # A forecasting decision: will unemployment rise?
#
# Each quarter an agency must decide whether to prepare for a rise in unemployment over the next two
# quarters. Preparing costs money, and being caught unprepared costs more, the more so when
# unemployment is already high. We learn the decision from fifty years of US data, and replay history
# to see what it would have earned. The point is the replay: with time series it is easy to let a
# rule see the future.
#
# ## The decision
#
# The outcome is whether the rate two quarters ahead is above today's. A needless preparation loses 1.
# A missed rise loses a third of today's unemployment rate $u$, so the cutoff is
#
# $$ c(x) = \frac{1}{1 + u / 3}. $$
#
# These losses are illustrative. The predictors are the latest change in unemployment, the growth of
# output, the change in the Treasury bill rate over a year, and inflation.

# %% tags=["parameters"] small={"step": 60}
import matplotlib.pyplot as plt
import pandas as pd

from musvmstat import Utility, compare, datasets, logit, musvm

start, step, window = 60, 4, 60  # in quarters

# %%
macro = datasets.load("us_macro").set_index("date", drop=False)
losses = Utility.from_losses(
    false_positive=1, false_negative="unemployment / 3", actions=("wait", "prepare")
)
outcome = "I(lead(unemployment, 2) > unemployment)"
formula = f"{outcome} ~ diff(unemployment) + diff(log(gdp)) + diff(tbill, 4) + inflation"

fit = musvm(formula, macro, losses, time="date", horizon=2)
print(fit.summary())

# %% [markdown]
# `time=` does three things. Leads, lags and differences are taken in time order before any row is
# dropped. Every split, also the ones that tune $\mu$, trains on the past alone. And standard errors
# allow for autocorrelation, which overlapping two-quarter outcomes are bound to have.
# `horizon=2` adds that an outcome is known only two quarters later, so each split leaves that gap.

# %% tags=["prose"]
print(f"""
## Replaying history

`validate` starts from the first {start} quarters. Every {step} quarters it scales, tunes and fits the
rule anew on the outcomes known by then, and decides until the next refit. Utility is minus the loss.
""")

# %% caption="Forward validation of the MU-SVM, with 95% intervals"
earned = fit.validate(start=start, step=step)
print(earned)
replay = fit.validate(start=start, step=step, decisions=True)

# %% tags=["hide-input"] caption="The unemployment rate, and each quarter's decision as it would have been made."
figure, axes = plt.subplots()
rate = macro["unemployment"]
axes.plot(rate, color="grey", linewidth=1)
for action, happened, label, look in [
    (1, 1, "prepared, and it rose", {"color": "C0", "marker": "o"}),
    (1, -1, "false alarm", {"color": "C3", "marker": "o", "markerfacecolor": "white"}),
    (-1, 1, "missed rise", {"color": "C1", "marker": "x"}),
]:
    dates = replay.index[(replay["action"] == action) & (replay["outcome"] == happened)]
    axes.plot(rate[dates], linestyle="", markersize=4.5, label=label, **look)
axes.axvspan(rate.index[0], replay.index[0], color="0.94", label="training only")
axes.set(ylabel="percent", xlim=(rate.index[0], None))
figure.legend(ncols=4, loc="outside lower center")
figure

# %% tags=["prose"]
rose, prepared, gain = replay["outcome"] == 1, replay["action"] == 1, earned.loc["gain"]
print(f"""
From {replay.index[0].year} to {replay.index[-1].year}, a rise followed {rose.sum()} of {len(replay)}
quarters. The rule prepared for {(rose & prepared).sum()} of them and gave
{(~rose & prepared).sum()} false alarms. Its gain over the better constant action is
{gain.estimate:.2f} a quarter, with an interval from {gain.lower:.2f} to {gain.upper:.2f}.

## Against simpler forecasts

A constant action is a weak rival. A forecaster would try a logit, and before that plain momentum:
a logit on the latest change in unemployment alone. We also ask whether old data help or mislead,
by refitting on a rolling window of {window} quarters.
""")

# %%
timing = {"time": "date", "horizon": 2}
rules = {
    "logit": logit(formula, macro, losses, **timing),
    "momentum": logit(f"{outcome} ~ diff(unemployment)", macro, losses, **timing),
    "MU-SVM": fit,
    "anchored RBF": fit.update(kernel="rbf", anchor="logit"),
}
expanding = compare(rules, start=start, step=step)
rolling = compare(rules, start=start, step=step, window=window)
print(expanding)

# %% tags=["hide-input"] caption="Mean loss a quarter"
loss = -pd.DataFrame(
    {
        "expanding window": expanding.table["mean_utility"],
        "rolling window": rolling.table["mean_utility"],
    }
).loc[list(rules)]
print(loss)

# %% tags=["prose"]
lead = expanding.table.loc["MU-SVM"]
clear = lead.lower > 0 or lead.upper < 0
helped = loss.index[loss["rolling window"] < loss["expanding window"]]
episodes = (rose & ~rose.shift(fill_value=False)).sum()
print(f"""
## What we learn

With an expanding window the smallest loss belongs to *{loss["expanding window"].idxmin()}*, and with
a rolling one to *{loss["rolling window"].idxmin()}*. Forgetting old data helps {len(helped) or "none"} of the
{len(rules)} rules. With the expanding window and the same predictors,
**{"the logit beats the MU-SVM" if lead.difference < 0 else "the MU-SVM does at least as well as the logit"}**:
the difference is {abs(lead.difference):.3f} a quarter, and its interval
{"excludes" if clear else "includes"} zero.

The {rose.sum()} rises come in only {episodes} unbroken spells, so there is less information here than
{len(replay)} quarters suggest. Tuning $\\mu$ on so little adds noise of its own, which the logit is
spared. Finally, these series are as revised in 2009, and output is published with a delay. Every rule
here knows more than a forecaster did at the time.
""")

# %% [markdown]
# ## References
#
# - Sun, Y. (2024). *Support Vector Decision Making*. UC San Diego. Its theory assumes independent
#   rows; the forward validation used here is this package's addition.
# - Federal Reserve Bank of St. Louis and Bureau of Labor Statistics, compiled by Skipper Seabold for
#   statsmodels. Public domain.
