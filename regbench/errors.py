"""The error that the user can mend, and help with wording it."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

MOST_CHOICES_SHOWN = 40
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)  # what JSON of the wrong shape raises


class BadInput(ValueError):
    """An error that the user can mend. The command exits with status 2.

    Its message names the key, the value and what would work.
    """


class UnknownColumn(BadInput):
    """A table lacks a column that is needed.

    The message shows the file's header, so it must not be shown for a file that someone else's run names.
    """


class Unfinished(RuntimeError):
    """Runs failed or diverged, so that there is no answer. The command exits with status 1."""


class NewerFormat(BadInput):
    """A later regbench wrote the file, so this one must not take it for damaged and write over it."""


@contextmanager
def refusing(what: str, advice: str = "") -> Iterator[None]:
    """Turns whatever other people's code raises into one message."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), "").rstrip(".")
        raise BadInput(f"{what}: {type(error).__name__}: {cause}. {advice}".strip()) from error


def check_format(file: object, found: int, known: int) -> None:
    if found > known:
        raise NewerFormat(f"{file} has format {found}, and this regbench reads up to {known}. Upgrade it.")


def suggest(word: str, choices: Iterable[str]) -> str:
    """Returns a sentence that offers the choice nearest to a misspelt word, or else lists the choices."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    names = list(by_lower_case.values())
    more = ", …" if len(names) > MOST_CHOICES_SHOWN else ""
    return f"Choose from: {', '.join(names[:MOST_CHOICES_SHOWN])}{more}." if names else "There are none to choose from."
