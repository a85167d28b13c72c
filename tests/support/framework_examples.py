"""The examples of docs/frameworks.md, by the heading that each is under."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "frameworks.md"


def run_example(*headings, **names):
    sections = re.findall(
        r"^#+ (.+?)\n.*?^```python\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )
    names["__name__"] = "example"
    for heading in headings:
        exec(compile(dict(sections)[heading], f"{PAGE}: {heading}", "exec"), names)
    return names
