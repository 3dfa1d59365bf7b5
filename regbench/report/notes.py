"""The sentences under the tables, which say how to read them and how far their verdicts hold."""

from collections import defaultdict
from collections.abc import Iterator

from regbench.config.keys import regularizer_of
from regbench.report.groups import Group
from regbench.report.sections import Report
from regbench.report.tables import EDGE
from regbench.report.verdicts import Comparison
from regbench.wording import counted, plain

WHY_NO_VERDICT = {
    "one seed": "One seed gives no verdict: run five, as with seed=0,1,2,3,4.",
    "no examples": "No verdict where a run's per-example results are missing.",
    "no baseline": "No verdict where no run of the baseline finished.",
    "no pairs": "No verdict where a group shares no seed with its baseline.",
    "no effect": "No effect means the very same figures as the baseline: the regularizer never changed anything.",
    "no dev": "No verdict where there is no dev split.",
}
USE_CLEAN_LABELS = {"early_stopping", "distill"}


def legend(found: Report) -> list[str]:
    return [*_columns(found), *_baselines(found), *_searches(found), *_verdicts(found), *_cautions(found)]


def _columns(found: Report) -> Iterator[str]:
    if any(len(group.runs) > 1 for group in found.groups):
        yield "± is a 95% interval over seeds."
    if found.is_comparison and not any(section.ablation for section in found.sections):
        if found.baselines:
            yield "Time is that of a run at the chosen settings, against the baseline's."
    elif any(run.scores["dev"] for run in found.attempts):
        is_noisy = any(group.settings.get("dataset.label_noise") for group in found.groups)
        yield f"The gap is by how much train{', with its noisy labels,' if is_noisy else ''} beats dev."
    if any(group.search and group.search.edges for group in found.groups):
        yield f"{EDGE} marks a value at the edge of what was tried: a better one may lie beyond."


def _baselines(found: Report) -> Iterator[str]:
    if any(section.ablation for section in found.sections):
        return
    labels = {baseline.label for baseline in found.baselines.values()}
    if len(labels) == 1:
        yield f"Δ is the difference from {next(iter(labels))}, paired by seed."
    elif labels:
        yield "Δ is the difference from the baseline with the same other settings, paired by seed."
    alone = [group for group in found.groups if group.runs and group not in found.baselines]
    share_data = len({group.data for group in found.groups}) < len(found.groups)
    if alone and share_data and not any(group.search for group in alone):
        which = f"{counted(len(alone), 'group')} had no" if labels else "No group has a"
        yield f"{which} baseline: add runs without the regularizer, or name one with --baseline."


def _searches(found: Report) -> Iterator[str]:
    """Yields sentences that say what was searched on each side of each Δ."""
    if any(section.ablation and len(section.groups) > len(section.ablation.rows) for section in found.sections):
        yield "Each row is the best on dev of the values listed, which flatters dev: verdicts allow for that."
        yield "Nothing else was searched, so they hold only at these settings."
        return
    comparisons = found.all_comparisons
    if comparisons and not any(each.group.search or each.baseline.search for each in comparisons):
        yield "Nothing was searched on either side, so each Δ and verdict holds only at these settings."
        return
    by_search = defaultdict(list)
    for each in comparisons:
        by_search[each.is_tuned, _search_in_words(each.group), _search_in_words(each.baseline)].append(each)
    for (is_tuned, own, other), members in by_search.items():
        labels = _listed([each.group.label for each in members])
        baselines = _listed([each.baseline.label for each in members])
        if own == other and not is_tuned:
            yield f"Not tuned: {labels}, like {baselines}, had {own}."
        elif own == other:
            sides = "each side" if len(by_search) == 1 else f"{labels}, like {baselines},"
            yield f"Tuned: {sides} had {own}, with the strengths that are shown."
        elif is_tuned:
            yield f"Tuned: {labels} had {own}, and {baselines} had {other}, which was all there was to try."
        else:
            yield f"The searches differ, so the Δ is not a tuned one: {labels} had {own}, and {baselines} had {other}."


def _search_in_words(group: Group) -> str:
    """Describes a group's search, naming the keys outside `reg`, or saying "strengths" if there are none."""
    if not group.search:
        return "no search"
    keys = [key for key in group.search.chosen if not regularizer_of(key)]
    names = plain(" and ".join(key.rpartition(".")[2] for key in keys)) or "strengths"
    if group.search.is_grid:
        return f"{counted(len(group.search.tried(keys or group.search.chosen)), 'swept value')} of {names}"
    return f"{counted(len(group.search.trials), 'trial')} over {names}"


def _listed(labels: list[str]) -> str:
    return ", ".join(dict.fromkeys(labels))


def _verdicts(found: Report) -> Iterator[str]:
    comparisons = found.all_comparisons
    tested = [each for each in comparisons if each.verdict]
    if tested:
        allowing = f", allowing for {len(tested)} comparisons" if len(tested) > 1 else ""
        yield f"The ± of a Δ covers the sample of examples too. Verdicts come from {tested[0].judged_on}{allowing}."
    if any(each.verdict == "not clear" and _misses_zero(each) and not each.fails_control for each in tested):
        yield "So a Δ beyond its ± can be not clear; more seeds may settle it."
    if any(each.control and each.group.search for each in tested):
        yield (
            "A verdict must also hold in a control, where both stacks run at equal settings, "
            "so that the luck of a search gives none."
        )
    if any(each.fails_control for each in tested):
        yield "“(control)” marks a Δ that would be clear but for that."
    reasons = {each.words for each in comparisons}
    yield from (sentence for words, sentence in WHY_NO_VERDICT.items() if words in reasons)


def _misses_zero(comparison: Comparison) -> bool:
    difference = comparison.difference(comparison.judged_on)
    return difference is not None and abs(difference.mean) > (difference.ci95 or 0)


def _cautions(found: Report) -> Iterator[str]:
    if any(group.runs and not group.is_complete for group in found.groups):
        yield "Where n is a fraction, the figures are of the finished runs alone, which may flatter them."
    if any(group.settings.get("dataset.label_noise") and group.acting & USE_CLEAN_LABELS for group in found.groups):
        yield "Early stopping (through dev) and distillation may draw on clean labels that the others never see."
