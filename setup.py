"""The package list, which needs code because the top-level folders install inside `handspring`."""

from pathlib import Path

from setuptools import find_packages, setup

INSIDE = ["agents", "nets", "normalizers", "solvers", "envs", "motion", "args"]
FOLDERS = find_packages(include=[f"{name}*" for name in INSIDE])
RECIPES = [".".join(folder.parts) for folder in Path("args").glob("**/")]

# The links in handspring/ serve tools that read the checkout. A build does not depend on them,
# because Git on Windows may check them out as plain files.
setup(
    packages=sorted(
        {*find_packages(include=["handspring*"]), *(f"handspring.{n}" for n in FOLDERS + RECIPES)}
    ),
    package_dir={f"handspring.{name}": name for name in INSIDE} | {"handspring": "handspring"},
    package_data={"": ["*.txt", "*.json", "data/*", "py.typed"]},
    include_package_data=False,
)
