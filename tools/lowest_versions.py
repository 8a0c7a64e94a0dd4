"""Print the lowest versions that pyproject.toml allows, as a constraints file."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["images"] + extras["rl"] + extras["tables"]:
    [(name, floor)] = re.findall(r"^([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement)
    print(f"{name}=={floor}")
