"""One line of `ci-bot doctor`."""

from typing import Literal, NamedTuple

Level = Literal["ok", "warning", "problem"]


class Diagnosis(NamedTuple):
    level: Level
    subject: str
    message: str
    remedy: str = ""


def judged(
    is_well: object, subject: str, well: str, ill: str, remedy: str, level: Level = "problem"
) -> Diagnosis:
    return Diagnosis("ok", subject, well) if is_well else Diagnosis(level, subject, ill, remedy)
