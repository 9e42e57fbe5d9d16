"""The package list, which needs code because `args/` installs as `handspring/args`."""

from pathlib import Path

from setuptools import find_packages, setup

SOURCE = ["handspring", "agents", "nets", "normalizers", "solvers", "envs", "motion"]
RECIPES = [".".join(["handspring", *folder.parts]) for folder in Path("args").glob("**/")]

setup(
    packages=find_packages(include=[f"{name}*" for name in SOURCE]) + RECIPES,
    package_dir={"handspring.args": "args"},
    package_data={"": ["*.txt", "*.json", "data/*", "py.typed"]},
    include_package_data=False,
)
