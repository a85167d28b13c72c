"""Print what feedline needs with the given extras, each at the oldest version that pyproject.toml allows."""

import re
import sys
import tomllib
from pathlib import Path

_WITH_FLOOR = re.compile(r"(?P<name>[^<>=;]+)>=(?P<floor>[\d.]+)[^;]*(?P<marker>;.*)?")


def pinned(requirement: str) -> str:
    if (parts := _WITH_FLOOR.fullmatch(requirement)) is None:
        sys.exit(f'pyproject.toml: "{requirement}" declares no oldest version; write it as "name>=version"')
    return f"{parts['name']}=={parts['floor']}{parts['marker'] or ''}"


def main() -> None:
    project = tomllib.loads((Path(__file__).resolve().parents[1] / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *(project["optional-dependencies"][extra] for extra in sys.argv[1:])]
    print(*sorted({pinned(requirement) for group in groups for requirement in group}), sep="\n")


if __name__ == "__main__":
    main()
