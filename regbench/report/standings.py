"""Finds the rows of a comparison that are clearly behind the best. Dev picks the best, and test judges the others."""

from regbench.report.sections import Report, Section
from regbench.report.verdicts import compare


def judge_against_the_best(found: Report) -> None:
    """Fills each section's `is_behind`. The chance of putting any row wrongly behind is held to 5%."""
    pairs = {
        (group, section.best): section
        for section in found.sections
        for group in section.groups
        if section.best and group.runs and group is not section.best
    }
    against_best = compare(pairs, judged_on="test")
    # A pair that already has a verdict, which may rest on a control too, stays "not clear" if that verdict says so.
    unclear = [{each.group, each.baseline} for each in found.all_comparisons if each.verdict == "not clear"]
    for each in against_best:
        if each.verdict:
            is_behind = each.verdict == "hurts" and {each.group, each.baseline} not in unclear
            pairs[each.group, each.baseline].is_behind[each.group] = is_behind


def standing(section: Section) -> str:
    """Returns a sentence that says which rows of a comparison cannot be told from the best."""
    if not (section.best and section.is_behind):
        return ""
    close = [group.label for group in section.groups if section.is_behind.get(group) is False]
    if not close:
        return f"On test, every other row is clearly behind {section.best.label}, the best on dev."
    return f"On test, not clearly behind {section.best.label}, the best on dev: {', '.join(close)}."
