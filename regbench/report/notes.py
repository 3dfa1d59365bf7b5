"""The sentences that go with the tables: what was counted, what went wrong and how to read the figures."""

from collections import defaultdict

from regbench.report.sections import Report
from regbench.report.verdicts import Comparison
from regbench.wording import counted, plain

UNFINISHED = {"diverged": "diverged", "failed": "failed", "interrupted": "unfinished", "not_started": "not started"}
WHY_NO_VERDICT = {
    "one seed": "One seed gives no verdict: sweep over seed=0,1,2,3,4.",
    "no examples": "No verdict where a run's per-example results are missing.",
    "no baseline": "No verdict where no run of the baseline finished.",
    "no pairs": "No verdict where a group shares no seed with its baseline.",
    "no effect": "No effect means the very same figures as the baseline: the regularizer never changed anything.",
    "no dev": "No verdict where there is no dev split.",
}


def tally(found: Report) -> str:
    statuses = found.statuses
    sentence = f"{counted(statuses.total(), 'run')} in {counted(len(found.groups), 'group')}"
    if bad := [f"{statuses[status]:,} {word}" for status, word in UNFINISHED.items() if statuses[status]]:
        sentence += f": {statuses['finished']:,} finished, {', '.join(bad)}"
    if found.repeats:
        sentence += f". {counted(found.repeats, 'repeat')} of the same run left out"
    return sentence + (f". {counted(len(set(found.problems)), 'file')} could not be read." if found.problems else ".")


def unfinished(found: Report, most: int) -> list[str]:
    """Runs that ended alike share a line, so that the table stays on the screen."""
    alike = defaultdict(list)
    for run in found.attempts:
        if not run.finished:
            alike[UNFINISHED[run.result["status"]], str(run.result["error"] or "")].append(run.folder)
    lines = [
        f"{status.capitalize()}: {first}{f' and {len(others):,} more' if others else ''}. {error}".strip()
        for (status, error), (first, *others) in alike.items()
    ]
    waiting = [f"{sweep} has {counted(count, 'run')} not started." for sweep, count in found.not_started.items()]
    for section in found.sections:
        where = f" for {section.column}" if section.column else ""
        lines += [f"No runs of {label}{where}: {why}" for label, why in section.missing.items()]
    advice = (
        ["`regbench resume PATH` finishes what was interrupted."] if waiting or found.statuses["interrupted"] else []
    )
    return _first([*waiting, *lines], most) + advice


def unreadable(found: Report, most: int) -> list[str]:
    return _first(list(dict.fromkeys(found.problems)), most)


def _first(lines: list[str], most: int) -> list[str]:
    rest = [f"… and {len(lines) - most:,} more, which --format json lists."] if lines[most:] else []
    return [*map(plain, lines[:most]), *rest]


def legend(found: Report) -> list[str]:
    """How to read the table."""
    lines, comparisons = [], found.all_comparisons
    ablations = [(section.ablation, section) for section in found.sections if section.ablation]
    if any(len(group.runs) > 1 for group in found.groups):
        lines.append("± is a 95% interval over seeds.")
    if any(run.scores["dev"] for run in found.attempts):
        noisy = any(group.settings.get("dataset.label_noise") for group in found.groups)
        lines.append(f"The gap is by how much train{', with its noisy labels,' if noisy else ''} beats dev.")
    if not ablations:
        lines += _baseline_lines(found)
    if any(len(section.groups) > len(ablation.rows) for ablation, section in ablations):
        lines.append("Each row is the best on dev of the settings tried, which flatters dev: verdicts allow for that.")
    if tested := sum(each.p is not None for each in comparisons):
        allowing = f", allowing for {tested} comparisons" if tested > 1 else ""
        lines.append(
            f"The ± of a Δ covers the sample of examples too. Verdicts come from {comparisons[0].judged_on}{allowing}."
        )
    if any(each.verdict == "not clear" and _misses_zero(each) for each in comparisons):
        lines.append("That is why a Δ beyond its ± can be not clear; more seeds may settle it.")
    reasons = {each.words for each in comparisons}
    lines += [sentence for words, sentence in WHY_NO_VERDICT.items() if words in reasons]
    if any(group.runs and group.runs != group.attempts for group in found.groups):
        lines.append("Where n is a fraction, the figures are of the finished runs alone, which may flatter them.")
    if any(group.settings.get("dataset.label_noise") and _sees_clean_labels(group.acting) for group in found.groups):
        lines.append(
            "Early stopping (through dev) and distillation may draw on clean labels that the others never see."
        )
    return lines


def _misses_zero(comparison: Comparison) -> bool:
    dev = comparison.difference(comparison.judged_on)
    return dev is not None and abs(dev.mean) > (dev.ci95 or 0)


def _sees_clean_labels(stack: frozenset[str]) -> bool:
    return bool(stack & {"early_stopping", "distill"})


def _baseline_lines(found: Report) -> list[str]:
    baselines = set(found.baselines.values())
    lines = []
    if len(baselines) == 1:
        lines.append(f"Δ is the difference from {next(iter(baselines)).label}, paired by seed.")
    elif baselines:
        lines.append("Δ is the difference from the baseline with the same other settings, paired by seed.")
    alone = [group for group in found.groups if group.runs and group not in found.baselines]
    if (
        alone
        and not any(group.search for group in alone)
        and len({group.data for group in found.groups}) < len(found.groups)
    ):
        which = f"{counted(len(alone), 'group')} had no" if baselines else "No group has a"
        lines.append(f"{which} baseline: add runs without the regularizer, or name one with --baseline.")
    return lines
