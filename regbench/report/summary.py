"""Describes a section in a few sentences, and lists the set-up that its runs share."""

from collections import Counter

from regbench.report.labels import as_overrides, as_typed
from regbench.report.sections import Report, Section
from regbench.report.tables import formatter, metric_name, scale_of
from regbench.report.verdicts import Comparison, Verdict
from regbench.runs.identity import PLACES
from regbench.wording import counted, plain

MOST_CLASSES_SHOWN = 20


def summary(found: Report, section: Section) -> list[str]:
    best, metric = section.best or section.groups[0], section.metric
    scores = {split: score for split in ("dev", "test") if (score := best.score(split))}
    if "dev" not in scores:
        return []
    show, unit = formatter(list(scores.values()), metric), "%" if scale_of(metric) > 1 else ""
    figures = " and ".join(f"{show(score)}{unit} on {split}" for split, score in scores.items())
    sentences = [f"Best on dev is {best.label}, with {metric_name(metric)} {figures}."]
    if best in found.comparisons:
        sentences.append(f"Against {found.comparisons[best].baseline.label}: {in_words(found.comparisons[best])}.")
    verdicts = Counter(found.comparisons[group].verdict for group in section.groups if group in found.comparisons)
    if (judged := verdicts.total() - verdicts[None]) > 1:
        words: dict[Verdict | None, str] = {"helps": "better", "hurts": "worse", "not clear": "not clearly different"}
        parts = [f"{verdicts[verdict]} {word}" for verdict, word in words.items() if verdicts[verdict]]
        sentences.append(f"{counted(judged, 'group')} against a baseline: {', '.join(parts)}.")
    return sentences


def in_words(comparison: Comparison) -> str:
    metric = comparison.group.metric
    gains = {split: gain for split in ("dev", "test") if (gain := comparison.difference(split))}
    show, unit = formatter(list(gains.values()), metric, "+"), " points" if scale_of(metric) > 1 else ""
    figures = " and ".join(f"{show(gain)}{unit} on {split}" for split, gain in gains.items())
    verdict = comparison.words if comparison.verdict else f"no verdict ({comparison.words})"
    return f"{verdict}, {figures}" if figures else verdict


def shared_setup(section: Section) -> dict[str, str]:
    """Returns what the groups have in common, a line for each part of the config and each fact about the data."""
    lines = _shared_settings(section)
    results = [group.attempts[0].result for group in section.groups]
    facts = {
        "examples": [result["data"].get("sizes") for result in results],
        "classes": [result["data"].get("classes") for result in results],
        "versions": [result["environment"].get("versions") for result in results],
    }
    for title, (first, *others) in facts.items():
        if first and all(other == first for other in others):
            lines[title] = as_overrides(first) if isinstance(first, dict) else [_listed(first)]
    return {plain(part): plain("  ".join(words)) for part, words in lines.items()}


def _shared_settings(section: Section) -> dict[str, list[str]]:
    """Returns the settings that are the same in all the groups that have them, keyed by the part of the config."""
    values: dict[str, set[object]] = {}
    for group in section.groups:
        for key, value in group.settings.items():
            values.setdefault(key, set()).add(value)
    lines: dict[str, list[str]] = {}
    for key, (value, *others) in values.items():
        part, _, name = key.rpartition(".")
        if others or value is None or name == "_target_" or key in PLACES:
            continue
        if any(other.startswith(f"{key}.") for other in values):  # a choice, such as `model`, heads its own keys
            lines.setdefault(key, []).insert(0, as_typed(value))
        elif len(values.get(part, ())) < 2:  # the keys of a choice that varies are left out
            lines.setdefault(part or "training", []).extend(as_overrides({name: value}))
    return lines


def _listed(classes: object) -> str:
    names = list(map(str, classes)) if isinstance(classes, list) else [str(classes)]
    return ", ".join(names[:MOST_CLASSES_SHOWN]) + (", …" if len(names) > MOST_CLASSES_SHOWN else "")
