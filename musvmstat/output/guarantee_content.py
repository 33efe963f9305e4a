"""The martingale bounds on a rule's loss and gain, as content."""

from collections.abc import Iterator

from musvmstat.core import numerals
from musvmstat.inference.guarantees import Guarantee
from musvmstat.output.content import Block, Note, Table, Text, markup, paragraph
from musvmstat.output.naming import Names


def blocks(names: Names, found: Guarantee, is_holdout: bool) -> Iterator[Block]:
    final = "" if is_holdout else " For the final rule itself, use `evaluate` on new rows."
    yield paragraph(
        "A row's *loss* is what the rule earned less than the best action in hindsight. Each row "
        "was scored by a rule that had not seen it, so a martingale inequality bounds the expected "
        "loss at any sample size, whatever tuning went on. It covers {covers}." + final,
        covers=found.covers,
    )
    yield _verdict(found)
    yield _table(names, found)
    if not found.guaranteed:
        yield paragraph(
            "These bounds take the largest possible loss to be the sample's, {largest}. They are "
            "a guarantee once `psi_max` declares a limit that holds for every row that could "
            "occur.",
            largest=found.largest_loss,
        )


def _verdict(found: Guarantee) -> Note:
    if found.gain_bound > 0:
        gain = "and the expected gain over the best constant action is **at least {gain}**."
    else:
        gain = "but the bound on the gain, {gain}, **does not certify a gain**."
    return Note(
        markup(
            "At the {level} level, the expected loss is **at most {loss}** per row, " + gain,
            level=f"{100 * (1 - found.delta):g}%",
            loss=found.loss_bound,
            gain=found.gain_bound,
        )
    )


def _table(names: Names, found: Guarantee) -> Table:
    figures = [found.loss, found.loss_bound, found.gain, found.gain_bound]
    loss, most, gain, least, *constants = numerals.column(
        [*figures, *found.constant_losses.values()]
    )
    rows: list[list[Text]] = [["Loss of the rule", loss, f"at most {most}"]]
    rows += [[("Loss of ", names.baseline(a)), cell, ""] for a, cell in enumerate(constants)]
    rows.append(["Gain over the best constant action", gain, f"at least {least}"])
    return Table(
        ["", "Estimate", "Bound"],
        rows,
        caption="Martingale bounds, per row",
        note="Each bound is one-sided, and holds on its own.",
    )
