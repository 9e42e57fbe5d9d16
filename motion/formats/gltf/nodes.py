"""A glTF file's tree of nodes, and which parts of it are the skeletons of characters."""

from collections.abc import Collection, Iterable

from handspring.base.errors import InputError
from handspring.motion.formats.gltf.document import Document, position
from handspring.motion.formats.source_motion import MAX_BONES, MAX_DEPTH

MAX_NODES = 100_000
_SCENE = -1
"""Stands for the parent of the nodes that have none."""
_BONES_OF_A_LIMB, _BONES_OF_A_BODY = 3, 13


class Nodes:
    def __init__(self, document: Document, listed: Iterable[int] = ()) -> None:
        """`listed` are the nodes that the file calls bones, besides the joints of its skins."""
        self.document, self._all = document, document.tree.get("nodes", [])
        if not 0 < len(self._all) <= MAX_NODES:
            raise InputError(
                f"{document.source}: has {len(self._all):,} nodes, where 1 to {MAX_NODES:,} are "
                "read. Export one character, with its skeleton."
            )
        self.parent_of: dict[int, int] = {}
        for parent, node in enumerate(self._all):
            for child in self._checked(node.get("children", [])):
                if self.parent_of.setdefault(child, parent) != parent:
                    raise ValueError(f"node {child} has two parents")
        skins = (skin["joints"] for skin in document.tree.get("skins", []))
        self._skins = [self._checked(joints) for joints in (listed, *skins)]
        self._joints = set().union(*self._skins)

        # The tree without its meshes and cameras. A node's height is that of its longest chain.
        self._children: dict[int, list[int]] = {_SCENE: []}
        self._heights: dict[int, int] = {}
        for node in range(len(self._all)):
            if len(self.lineage(node)) == 1 and self._measure(node):
                self._children[_SCENE].append(node)

    def name(self, node: int) -> str:
        return str(self._all[node].get("name") or f"node_{node}")

    def lineage(self, node: int) -> list[int]:
        line = [node]
        while line[-1] in self.parent_of:
            line.append(self.parent_of[line[-1]])
            if len(line) > MAX_DEPTH:
                raise self._too_large(f"is nested deeper than the limit of {MAX_DEPTH}")
        return line[::-1]

    def below(self, top: int) -> list[int]:
        """`top` and all that hangs from it, each after its parent."""
        return [top, *(node for child in self._children[top] for node in self.below(child))]

    def bones(self, top: int) -> list[int]:
        if len(found := self.below(top)) > MAX_BONES:
            raise self._too_large(f"has more bones than the limit of {MAX_BONES}")
        return found

    def characters(self) -> list[int]:
        """For each character, in the file's order, the highest node that holds no other one."""
        return self._split(_SCENE)

    def first_bone(self, character: int, moving: Collection[int]) -> int:
        """Where a character's skeleton starts. `moving` are the nodes that the take moves."""
        nodes = self.below(character)
        members = self._joints.intersection(nodes)
        if len(members) < _BONES_OF_A_BODY:  # it has no skin, or only its hair or a cape has one
            limbs = self._limbs(character)
            bodies = [limb for limb in limbs if self._is_body(limb)]
            if character == _SCENE and len(bodies) == 1 and len(limbs) < 3:
                nodes = self.below(bodies[0])  # the rest of the scene is lights and the like
            members = {node for node in nodes if not self._children[node]}
        if _SCENE in members:
            raise InputError(f"{self.document.source}: has no bones. Export it with its skeleton.")
        lines = [self.lineage(node) for node in members]
        shared = [level[0] for level in zip(*lines, strict=False) if len(set(level)) == 1]
        if not shared:
            return self._join(sorted({line[0] for line in lines}))
        own = (node for node in shared if node in self._joints or node in moving)
        return next((node for node in own if node in nodes), shared[-1])

    def _split(self, node: int) -> list[int]:
        limbs = self._limbs(node)
        bodies = [child for child in limbs if self._is_body(child)]
        # An arm with its fingers passes for a body, but has legs beside it and shares their skin.
        is_group = len(limbs) - len(bodies) <= (node == _SCENE)
        if self._joints and not is_group:
            owners = ({*self.below(body)} for body in bodies)
            skins = [i for own in owners for i, skin in enumerate(self._skins) if skin & own]
            is_group = len(set(skins)) == len(skins)
        if node in self._joints or not is_group:
            return [node]
        found = [each for body in bodies for each in self._split(body)]
        return found if len(found) > 1 else [node]

    def _is_body(self, top: int) -> bool:
        """Whether it branches into four limbs, or has all its bones under one parent."""
        nodes = self.below(top)
        limbs = 1 + sum(len(self._limbs(node)[1:]) for node in nodes)
        is_flat = any(len(self._children[node]) >= _BONES_OF_A_BODY for node in nodes)
        return len(nodes) >= _BONES_OF_A_BODY and (limbs >= 4 or is_flat)

    def _limbs(self, node: int) -> list[int]:
        return [child for child in self._children[node] if self._heights[child] >= _BONES_OF_A_LIMB]

    def _measure(self, node: int) -> bool:
        """Notes what hangs from `node`, and returns whether it may be a bone."""
        entry = self._all[node]
        self.lineage(node)
        children = [c for c in dict.fromkeys(entry.get("children", [])) if self._measure(c)]
        self._children[node] = children
        self._heights[node] = 1 + max((self._heights[child] for child in children), default=0)
        is_prop = entry.keys() & {"mesh", "camera"} and not entry.get("children")
        return node in self._joints or not is_prop

    def _join(self, tops: list[int]) -> int:
        """A new node above bones that have no parent in common."""
        root = self.document.add("nodes", {"name": "Skeleton", "children": tops})
        scene = self.document.scene()
        scene[:] = [root, *(node for node in scene if node not in tops)]
        self.parent_of |= dict.fromkeys(tops, root)
        self._children[root] = tops
        return root

    def _checked(self, nodes: Iterable[int]) -> set[int]:
        return {position(node, self._all, "nodes") for node in nodes}

    def _too_large(self, problem: str) -> InputError:
        return InputError(f"{self.document.source}: {problem}. Export the body alone.")
