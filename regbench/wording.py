"""Numbers, times, commands and users' text, as messages show them."""

import os
import shlex
import subprocess


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """Formats a length of time in the form that `--budget` takes."""
    amount, unit = (seconds, "s") if seconds < 120 else (seconds / 60, "m") if seconds < 7200 else (seconds / 3600, "h")
    return f"{amount:.{1 if amount < 9.95 else 0}f}{unit}"


def format_figure(metric: str, value: float) -> str:
    return f"{value:.2%}" if metric.endswith("accuracy") else f"{value:#.4g}".rstrip(".")


def command(*words: object) -> str:
    """Returns a command line that can be pasted into this system's shell."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return plain(join([str(word) for word in words]))


def plain(text: object) -> str:
    """Returns the text as one line, with nothing in it that a terminal would act on."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def plain_lines(text: object) -> str:
    """Escapes text as `plain` does, but keeps the line breaks."""
    return "\n".join(map(plain, str(text).split("\n")))
