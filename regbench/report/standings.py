"""Which rows of a comparison are clearly behind the best. Dev picks the best, so test judges the others against it."""

from regbench.report.sections import Report, Section
from regbench.report.verdicts import compare


def judge_against_the_best(found: Report) -> None:
    """Fills each section's `is_behind`. The chance of putting any row wrongly behind is held to the level."""
    pairs = {
        (group, section.best): section
        for section in found.sections
        for group in section.groups
        if section.best and group.runs and group is not section.best
    }
    against_best = compare(pairs, judged_on="test")
    # These pairs have a control, so their own verdict knows more.
    unclear = [{each.group, each.baseline} for each in found.all_comparisons if each.verdict == "not clear"]
    for each in against_best:
        if each.verdict:
            is_behind = each.verdict == "hurts" and {each.group, each.baseline} not in unclear
            pairs[each.group, each.baseline].is_behind[each.group] = is_behind


def standing(section: Section) -> str:
    """Which rows of a comparison cannot be told from the best."""
    if not (section.best and section.is_behind):
        return ""
    close = [group.label for group in section.groups if section.is_behind.get(group) is False]
    if not close:
        return f"On test, every other row is clearly behind {section.best.label}, the best on dev."
    return f"On test, not clearly behind {section.best.label}, the best on dev: {', '.join(close)}."
