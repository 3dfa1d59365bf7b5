"""Makes users' text safe to write into a CSV file."""

import re

FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def inert(text: str) -> str:
    """Escapes text so that a spreadsheet shows it and never runs it as a formula."""
    text = re.sub(r"([;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", text)  # some regions' spreadsheets part cells at semicolons
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text
