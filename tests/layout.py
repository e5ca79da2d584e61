"""Copy the source into a folder, laid out as the installed package: `python tests/layout.py FOLDER`."""

import shutil
import sys
import tomllib
from pathlib import Path

root, target = Path(__file__).parents[1], Path(sys.argv[1])
shutil.rmtree(target / "crossedge", ignore_errors=True)
for package, folder in tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"][
    "package-dir"
].items():
    shutil.copytree(root / folder, target.joinpath(*package.split(".")), ignore=shutil.ignore_patterns("__pycache__"))
