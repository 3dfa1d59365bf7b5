"""What each regularizer of a stack adds alone, and what the stack loses without it."""

from dataclasses import dataclass, replace
from typing import Any

from regbench.errors import BadInput
from regbench.report import notes
from regbench.report.findings import in_words
from regbench.report.groups import Group, override_key, regularizer_of, stack_name
from regbench.report.labels import as_overrides, as_typed, plain
from regbench.report.records import comparison_record, score_record
from regbench.report.study import Study
from regbench.report.tables import Column, Table, difference_columns, evaluation_tables, section_table, with_unit
from regbench.report.verdicts import Comparison, allow_for_their_number, compare

Stack = frozenset[str]
WHOLE = "all together"


def ablation_stacks(base: Stack, parts: Stack) -> dict[Stack, str]:
    """The stacks to train, each with the name of its row."""
    rows = {base: stack_name(base), **{base | {part}: "+" * bool(base) + part for part in sorted(parts)}}
    for stack, name in [*((base | parts - {part}, f"all but {part}") for part in sorted(parts)), (base | parts, WHOLE)]:
        rows.setdefault(stack, name)
    return rows


@dataclass
class Ablation:
    found: Study
    base: Stack
    rows: dict[Stack, Group]  # each stack at its best strengths on dev
    alone: dict[str, Comparison]  # by regularizer: with it less without it, on top of the base
    within: dict[str, Comparison]  # the same, on top of all the others

    @property
    def comparisons(self) -> list[Comparison]:
        return [*self.alone.values(), *self.within.values()]

    def questions(self) -> dict[str, list[tuple[str, Comparison]]]:
        asked = {"What each adds alone": self.alone, "What the stack loses without it": self.within}
        return {
            title: [
                (f"{plain(name)} {_choices(each.group).get(name, '')}".strip(), each) for name, each in answers.items()
            ]
            for title, answers in asked.items()
            if answers
        }

    def tables(self, detailed: bool = False) -> list[Table]:
        section = self.found.sections[0]
        rows = replace(section, groups=[group for group in section.groups if group in self.rows.values()])
        scores = section_table(replace(self.found, baselines={}, comparisons={}), rows, detailed)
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

    def findings(self) -> list[str]:
        whole = self.alone.get(WHOLE) or next(iter(self.alone.values()))
        sentences = [
            f"{plain(stack_name(whole.group.stack))} against {plain(stack_name(self.base))}: {in_words(whole)}."
        ]
        for where, answers in (("alone", self.alone), ("within the stack", self.within)) if self.within else ():
            for verdict in ("helps", "hurts"):
                if names := [name for name, each in answers.items() if each.verdict == verdict and name != WHOLE]:
                    sentences.append(f"{verdict.capitalize()} {where}: {plain(', '.join(names))}.")
        return sentences

    def legend(self) -> list[str]:
        chosen = "Each row is the best on dev of the settings tried, which flatters dev: verdicts allow for that."
        return [*notes.legend(self.found, self.comparisons), *[chosen] * (len(self.found.groups) > len(self.rows))]

    def records(self) -> list[dict[str, Any]]:
        asked = {"alone": self.alone, "within_stack": self.within}
        return [
            {
                "regularizer": name,
                "question": question,
                **comparison_record(each),
                "baseline": self._name(each.baseline),
            }
            | {
                side: {"strengths": _choices(group), **score_record(group)}
                for side, group in (("with", each.group), ("without", each.baseline))
            }
            for question, answers in asked.items()
            for name, each in answers.items()
        ]

    def _name(self, group: Group) -> str:
        return plain(ablation_stacks(self.base, frozenset().union(*self.rows) - self.base)[group.stack])


def ablate(found: Study) -> Ablation:
    """The base is what every stack has. Sets the comparisons of `found` to those with the base."""
    if len(found.sections) > 1 or len({group.data for group in found.groups}) > 1:
        raise BadInput(
            "An ablation compares runs on the same data and metric, and these differ. Give one sweep's folder."
        )
    stacks = [group.stack for group in found.groups]
    base = frozenset.intersection(*stacks)
    parts = frozenset.union(*stacks) - base
    wanted = ablation_stacks(base, parts)
    if missing := [stack_name(stack) for stack in wanted if stack not in stacks] or (
        [] if parts else ["a second stack"]
    ):
        raise BadInput(f"These runs are not an ablation: they lack {', '.join(missing[:5])}. Use `regbench ablate`.")
    rows = {stack: found.groups[stacks.index(stack)] for stack in wanted}
    whole = base | parts
    alone = {part: (base | {part}, base) for part in sorted(parts)} | ({WHOLE: (whole, base)} if len(parts) > 1 else {})
    within = {part: (whole, whole - {part}) for part in sorted(parts) if len(parts) > 1}
    compared = compare((rows[own], rows[other]) for own, other in [*alone.values(), *within.values()])
    # Two rows that are each the best of several could have been any of the pairs.
    allow_for_their_number(compared, [stacks.count(c.group.stack) * stacks.count(c.baseline.stack) for c in compared])
    by_stacks = {(each.group.stack, each.baseline.stack): each for each in compared}
    answers = [{name: by_stacks[pair] for name, pair in asked.items()} for asked in (alone, within)]
    found.comparisons = {each.group: each for each in answers[0].values()}
    found.baselines = dict.fromkeys([rows[base], *found.comparisons], rows[base])
    return Ablation(found, base, rows, *answers)


def _choices(group: Group) -> dict[str, str]:
    """The strength of each of its regularizers, and any other setting that was chosen for it."""
    choices = {name: " ".join(as_overrides(_strength(group, name))) or "on" for name in sorted(group.stack)}
    choices |= {
        key: as_typed(value)
        for key, value in zip(group.telling, group.shown.values(), strict=True)
        if not regularizer_of(key)
    }
    return {plain(name): plain(choice) for name, choice in choices.items()}


def _strength(group: Group, regularizer: str) -> dict[str, Any]:
    """Its first number, with any other number that was typed and any key that was swept."""
    typed = set(map(override_key, group.attempts[0].result["overrides"]))
    own = {key: value for key, value in group.settings.items() if regularizer_of(key) == regularizer}
    numbers = [key for key, value in own.items() if type(value) in (int, float)]
    first = (numbers or [key for key in own if not key.endswith("._target_")])[:1]
    stated = {*first, *typed.intersection(numbers), *group.telling}
    return {key.split(".", 2)[2]: value for key, value in own.items() if key in stated}
