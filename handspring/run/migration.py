"""Brings the tree of an older checkpoint up to the current format.

No other module knows what older formats looked like.
"""

from typing import Any

FORMAT_VERSION = 2

Tree = dict[str, Any]


def migrate(tree: Tree, version: int) -> Tree:
    """`tree`, which was written in format `version`, in the current format."""
    for step in (_from_format_1,)[version - 1 :]:
        tree = step(tree)
    return tree


def _from_format_1(tree: Tree) -> Tree:
    tree["environment"] = tree.pop("stage")
    return tree
