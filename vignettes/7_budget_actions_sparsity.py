# %% [markdown]
# # A budget, a third action, and a short rule
#
# A bank asks which clients to telephone about a term deposit. Then come three more demands. The call
# centre can make only so many calls. A letter is cheaper than a call, and might do for some clients.
# And the branch managers want a rule that fits on a card. We meet each in turn, and measure on
# held-out clients what it gains or costs.
#
# ## The decision
#
# A call costs 5 euros, and a client who subscribes brings in 3% of his or her balance, counted up to
# 5,000 euros. These payoffs are illustrative. We leave out the call's duration and the number of
# calls, which are known only afterwards, and the day of the month, by which a rule could recognize a
# good week of the past. We learn from a fifth of the clients, drawn at random.

# %% tags=["parameters"] small={"every": 15, "folds": 2}
import numpy as np
import pandas as pd

from musvmstat import Utility, compare, datasets, logit, musvm

every, folds = 1, 5  # use every client, and five folds

# %%
clients = datasets.load("bank_marketing")[::every]
train = clients.sample(frac=0.2, random_state=0)
test = clients.drop(train.index)

value = "0.03 * pmin(pmax(balance, 0), 5000)"
profit = Utility(true_positive=f"{value} - 5", false_positive=-5, actions=("skip", "call"))
formula = "subscribed ~ . - duration - contacts - day"
fit = musvm(formula, train, profit, kernel="auto", cv=folds)

# %% [markdown]
# ## A budget
#
# `allocate` spends a budget on the clients with the highest expected gain for each euro. The habit is
# to call those who are most likely to subscribe, which ignores what a subscription is worth. We try
# both, with money for one client in twenty.

# %% caption="Profit a held-out client, in euros, and the difference from the first row"
calls = len(test) // 20
rival = logit(formula, train, profit)
likeliest = rival.predict(test, type="probability").rank(method="first", ascending=False)
plans = {
    "auto, by gain": fit.allocate(test, budget=5 * calls, cost=5),
    "logit, by gain": rival.allocate(test, budget=5 * calls, cost=5),
    "logit, by probability": likeliest <= calls,
    "auto, no budget": fit,
}
shown = ["mean_utility", "difference", "se", "p_adjusted"]
spent = compare(plans, test).table.loc[list(plans)]
print(spent[["action_rate", *shown]])


# %% tags=["prose"]
def difference(row):
    side = "more" if row.difference > 0 else "less"
    return f"{abs(row.difference):.3f} euros a client {side} (standard error {row.se:.3f})"


earned = spent["mean_utility"]
print(f"""
With no budget the rule calls {spent.action_rate["auto, no budget"]:.0%} of the clients. Held to
{calls:,} calls, it keeps {earned["auto, by gain"] / earned["auto, no budget"]:.0%} of that profit. The logit,
ranked in the same way, earns {difference(spent.loc["logit, by gain"])}. Ranked by probability, it earns
{earned["logit, by probability"] / earned["logit, by gain"]:.0%} of what it does by gain. The warning
names the held-out values that are unlike any in training; those clients still get a decision.

What would another budget earn? The plot answers from the training rows alone, each ranked by a rule
that was fitted without it.
""")

# %% caption="Out-of-sample profit against the share of clients called."
fit.plot("budget")

# %% [markdown]
# ## A third action
#
# Take the outcome to mean that a client is willing. Suppose that a call wins every willing client,
# and a letter, for 50 cents, wins three in ten. The data hold no letters, so that share is an
# assumption like the other payoffs. Each action has one payoff for an unwilling client and one for a
# willing one.

# %%
menu = Utility.from_table(
    {
        "skip": (0, 0),
        "write": (-0.5, f"0.3 * {value} - 0.5"),
        "call": (-5, f"{value} - 5"),
    }
)
three = musvm(formula, train, menu, kernel="auto", cv=folds)

# %% [markdown]
# Each action's expected payoff is a line in the probability that the client is willing. So the best
# action changes at ordered cutoffs, which differ from client to client, and one score serves for all.

# %% caption="The held-out clients by action"
actions = three.predict(test)
print(
    test.groupby(actions.rename("action")).agg(
        clients=("subscribed", "size"),
        willing=("subscribed", "mean"),
        median_balance=("balance", "median"),
    )
)

# %% caption="Profit a held-out client, in euros, and the difference from the first row"
offers = {
    "auto, two actions": fit.predict(test, type="label"),
    "auto, three actions": three,
    "logit, three actions": logit(formula, train, menu),
}
widened = compare(offers, test).table
print(widened[shown])

# %% tags=["prose"]
print(f"""
The rule writes to {(actions == "write").mean():.0%} of the clients and calls {(actions == "call").mean():.0%}.
Against the rule that can only call or skip, it earns {difference(widened.loc["auto, three actions"])}.

## A short rule

`penalty="l1"` puts the sum of the coefficients' sizes in place of their squares, which sets some of them
exactly to zero. The heavier the penalty, the fewer terms are left.
""")

# %% caption="The coefficients leave as the penalty rises."
sparse = musvm(formula, train, profit, penalty="l1", cv=folds)
sparse.plot("path")

# %% [markdown]
# Cross-validation seeks profit, not brevity. Say that the card has room for four terms: we take the
# lightest penalty that keeps no more.

# %%
path = sparse.cv.table
card = sparse.update(mu=path["mu"][path["n_terms"] <= 4].min())
print(card.summary())

# %% caption="Profit a held-out client, in euros, and the difference from the first row"
linear = {
    "L2": musvm(formula, train, profit, cv=folds),
    "L1, cross-validated": sparse,
    "L1, for the card": card,
}
short = compare(linear | {"auto": fit}, test).table.loc[[*linear, "auto"]]
kept = {
    name: np.count_nonzero(rule.params.drop(["Intercept", "(cutoff)"]))
    for name, rule in linear.items()
}
print(short[shown].assign(coefficients=pd.Series(kept)))

# %% tags=["prose"]
row = short.loc["L1, for the card"]
print(f"""
Beside the intercept and the cutoff, the card has {kept["L1, for the card"]} of the {kept["L2"]}
coefficients. Against the full linear rule it earns {difference(row)}, and it keeps
{row.mean_utility / short.mean_utility["auto"]:.0%} of what the learnt kernel earns. A covariate that is left
out may still matter: another can stand in for it, and the balance acts through the cutoff in any case.

All these figures come from a random split. The vignette on localized rules shows how much less they say
about later calls.
""")

# %% [markdown]
# ## References
#
# - Sun, Y. (2024). *Support Vector Decision Making*. UC San Diego. Its conclusion leaves sparse rules
#   and many actions open; the versions here are this package's.
# - Moro, S., P. Rita and P. Cortez (2014). *Bank Marketing*. UCI Machine Learning Repository, CC BY 4.0.
