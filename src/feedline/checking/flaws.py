"""One thing that a check found."""

from dataclasses import dataclass

from feedline.checking.wording import in_flags
from feedline.data.findings import Finding


@dataclass(frozen=True, slots=True)
class Flaw(Finding):
    is_problem: bool = True
    """A problem would stop or mislead training, and fails the check. Anything else is a note."""
    sample: int | None = None
    """The position of a sample that shows it."""
    object: int | None = None
    """That sample's object, from 0."""


def from_finding(finding: Finding) -> Flaw:
    is_problem = finding.kind == "wrong size" or finding.message.endswith("left out")
    return Flaw(finding.kind, finding.file, finding.place, in_flags(finding.message), is_problem)
