"""What each regularizer of a stack adds alone, and what the stack loses without it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from regbench.config.keys import override_key, regularizer_of, stack_name
from regbench.config.stacks import WHOLE, Row, ablation_pairs, ablation_stacks
from regbench.errors import BadInput
from regbench.report.groups import Group
from regbench.report.labels import as_overrides, as_typed, is_number
from regbench.report.records import comparison_record, score_record
from regbench.report.sections import Report, Section
from regbench.report.standings import standing
from regbench.report.summary import in_words
from regbench.report.tables import (
    Column,
    Table,
    chosen_values,
    difference_columns,
    evaluation_tables,
    section_table,
    with_unit,
)
from regbench.report.verdicts import Comparison, allow_for_their_number, compare
from regbench.wording import plain


@dataclass
class Ablation:
    base: Row
    rows: dict[Row, Group]  # each stack at its best settings on dev
    alone: dict[str, Comparison]  # by regularizer: the base with it added, against the base
    within: dict[str, Comparison]  # by regularizer: the whole stack, against the stack without it

    @classmethod
    def of(cls, base: Row, rows: dict[Row, Group], comparisons: Iterable[Comparison]) -> Self:
        by_stacks = {(each.group.stack, each.baseline.stack): each for each in comparisons}
        whole = frozenset.union(*rows)
        parts = sorted(whole - base)
        alone, within = {part: (base | {part}, base) for part in parts}, {}
        if len(parts) > 1:
            alone[WHOLE] = whole, base
            within = {part: (whole, whole - {part}) for part in parts}

        def answers(asked: dict[str, tuple[Row, Row]]) -> dict[str, Comparison]:
            return {name: by_stacks[pair] for name, pair in asked.items() if pair in by_stacks}

        return cls(base, rows, answers(alone), answers(within))

    def questions(self) -> dict[str, list[tuple[str, Comparison]]]:
        asked = {"What each adds alone": self.alone, "What the stack loses without it": self.within}
        return {
            title: [
                (f"{plain(name)} {_choices(each.group).get(name, '')}".strip(), each) for name, each in answers.items()
            ]
            for title, answers in asked.items()
            if answers
        }

    def tables(self, found: Report, section: Section, detailed: bool = False) -> list[Table]:
        rows = replace(section, groups=[group for group in section.groups if group in self.rows.values()])
        scores = section_table(replace(found, baselines={}, comparisons={}), rows, detailed, with_chosen=False)
        scores.note = standing(section)
        scores.labels = Column("stack", list(map(self._name, rows.groups)))
        choices = list(map(_choices, rows.groups))
        names = dict.fromkeys(name for row in sorted(choices, key=len, reverse=True) for name in row)
        scores.blocks.insert(0, [Column(name, [row.get(name, "-") for row in choices]) for name in names])
        return [
            scores,
            *(
                Table(
                    f"{title}: {with_unit(section.metric)} with it, less without",
                    Column("regularizer", [label for label, _ in answers]),
                    [difference_columns([each for _, each in answers], section.metric)],
                )
                for title, answers in self.questions().items()
            ),
            *evaluation_tables(rows.groups),
        ]

    def summary(self) -> list[str]:
        whole = self.alone.get(WHOLE) or next(iter(self.alone.values()))
        sentences = [
            f"{plain(stack_name(whole.group.stack))} against {plain(stack_name(self.base))}: {in_words(whole)}."
        ]
        if not self.within:
            return sentences
        for where, answers in {"alone": self.alone, "within the stack": self.within}.items():
            for verdict in ("helps", "hurts"):
                if names := [name for name, each in answers.items() if each.verdict == verdict and name != WHOLE]:
                    sentences.append(f"{verdict.capitalize()} {where}: {plain(', '.join(names))}.")
        return sentences

    def records(self, column: str) -> list[dict[str, Any]]:
        asked = {"alone": self.alone, "within_stack": self.within}
        return [
            {"regularizer": name, "question": question, "column": column, **comparison_record(each)}
            | {"baseline": self._name(each.baseline)}
            | {
                side: {"strengths": _choices(group), **score_record(group)}
                for side, group in (("with", each.group), ("without", each.baseline))
            }
            for question, answers in asked.items()
            for name, each in answers.items()
        ]

    def _name(self, group: Group) -> str:
        names = ablation_stacks(self.base, frozenset.union(*self.rows) - self.base)
        return plain(names.get(group.stack) or stack_name(group.stack))


def lay_out_as_ablations(found: Report) -> None:
    """Makes a section of each model's runs, and judges each section as an ablation.

    A section's base is the regularizers that all its stacks have.
    """
    found.sections = [part for section in found.sections for part in _by_model(section)]
    asked, candidates = [], []
    for section in found.sections:
        stacks = [group.stack for group in section.groups]
        base = frozenset.intersection(*stacks)
        parts = frozenset.union(*stacks) - base
        missing = [stack_name(stack) for stack in ablation_stacks(base, parts) if stack not in stacks]
        if missing or not parts:
            lacking = ", ".join(missing[:5]) or "a second stack"
            raise BadInput(f"These runs are not an ablation: they lack {lacking}. Use `regbench ablate`.")
        rows = {stack: section.groups[stacks.index(stack)] for stack in ablation_stacks(base, parts)}
        compared = compare((rows[own], rows[other]) for own, other in ablation_pairs(base, parts))
        section.ablation = Ablation.of(base, rows, compared)
        found.add(section.ablation.alone.values())
        asked += compared
        # Two rows that are each the best of several could have been any of the pairs.
        candidates += [stacks.count(each.group.stack) * stacks.count(each.baseline.stack) for each in compared]
    allow_for_their_number(asked, candidates)


def _by_model(section: Section) -> list[Section]:
    """Splits a section into one for each ablation in it.

    Groups that differ only in regularizers or in numbers stay together, unless the difference is in their data.
    """
    parts = defaultdict(list)
    for group in section.groups:
        values = zip(group.telling, group.shown.items(), strict=True)
        kinds = {
            name: value
            for key, (name, value) in values
            if key.startswith("dataset") or not (regularizer_of(key) or is_number(value))
        }
        parts[group.data, plain(",".join(as_overrides(kinds)))].append(group)
    return [replace(section, groups=groups, column=column) for (_, column), groups in sorted(parts.items())]


def _choices(group: Group) -> dict[str, str]:
    """Returns the strength of each of the group's regularizers, and any other number that was chosen for it."""
    chosen = chosen_values(group)
    choices = {}
    for name in sorted(group.stack):
        strength = {key.split(".", 2)[2]: chosen.get(key, value) for key, value in _strength(group, name).items()}
        choices[name] = " ".join(as_overrides(strength)) or "on"
    swept = {key: as_typed(group.settings[key]) for key in group.telling if is_number(group.settings.get(key))}
    choices |= {key.rpartition(".")[2]: value for key, value in (chosen or swept).items() if not regularizer_of(key)}
    return {plain(name): plain(choice) for name, choice in choices.items()}


def _strength(group: Group, regularizer: str) -> dict[str, Any]:
    """Returns the settings that show a regularizer's strength.

    They are its first number, any other number that was typed, and any key that was swept.
    """
    typed = set(map(override_key, group.attempts[0].result["overrides"]))
    own = {key: value for key, value in group.settings.items() if regularizer_of(key) == regularizer}
    numbers = [key for key, value in own.items() if is_number(value)]
    first = (numbers or [key for key in own if not key.endswith("._target_")])[:1]
    stated = {*first, *typed.intersection(numbers), *group.telling}
    return {key: value for key, value in own.items() if key in stated}
