"""Print pip constraints for the lowest versions that pyproject.toml allows users."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for line in project["dependencies"] + extras["onnx"] + extras["plot"]:
    requirement = Requirement(line)
    (lowest,) = (s.version for s in requirement.specifier if s.operator == ">=")
    print(f"{requirement.name}=={lowest}")
