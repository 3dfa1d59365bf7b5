"""The error that the user can mend, and help with wording it."""

from collections.abc import Iterable
from difflib import get_close_matches

MOST_CHOICES_SHOWN = 40


class BadInput(ValueError):
    """Its message names the key, the value and what would work. The command exits with status 2."""


class UnknownColumn(BadInput):
    """Its message shows a file's header, so it is not for a file that someone else's run names."""


def check_format(file: object, found: int, known: int) -> None:
    if found > known:
        raise BadInput(f"{file} has format {found}, and this regbench reads up to {known}. Upgrade it.")


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a misspelt word, or else lists the choices."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    names = list(by_lower_case.values())
    more = ", …" if len(names) > MOST_CHOICES_SHOWN else ""
    return f"Choose from: {', '.join(names[:MOST_CHOICES_SHOWN])}{more}." if names else "There are none to choose from."
