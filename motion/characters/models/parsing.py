"""Reads an MJCF or URDF file, and leaves only what is safe and useful for MuJoCo to parse."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder, tostring
from xml.parsers import expat

from handspring.base.errors import InputError
from handspring.base.files import find_file, read_text
from handspring.motion.characters.models.meshes import MESH_SUFFIXES

MAX_XML_BYTES = 16 * 2**20
MAX_MESH_BYTES = 256 * 2**20
MAX_FILES = 64
MAX_ELEMENTS = 20_000
MAX_DEPTH = 160
_MAX_MESH_PARAMETER = 360

# MuJoCo accepts `--` in a comment and space before the declaration; a strict parser does not.
_COMMENT_OR_DECLARATION = re.compile(r"<!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z)", re.DOTALL)
_UNUSED_IN_MJCF = {
    *("option", "size", "visual", "statistic", "custom", "keyframe", "sensor"),
    *("texture", "layer", "skin"),
}
_USED_IN_URDF = ("link", "joint", "material", "mujoco")
_PLUGIN = "loading a character never runs plugins. Remove it, and whatever uses it"
_SOFT = "a character is made of rigid bodies. Remove it"
_ATTACHED = "save the model as one file, with mujoco.MjSpec.from_file(name).to_xml()"
_REFUSED = {
    "plugin": _PLUGIN,
    "composite": _SOFT,
    "flex": _SOFT,
    "flexcomp": _SOFT,
    "attach": _ATTACHED,
    "model": _ATTACHED,
}


class ModelXml:
    """A model as one XML tree, with its includes in place and its mesh paths made absolute.

    It remembers the file and line that each element came from, for messages.
    """

    def __init__(self, path: Path, visual: bool = False) -> None:
        """A URDF keeps either its <collision> shapes or, if `visual`, its <visual> ones."""
        self.path, self._other_shapes = path, "collision" if visual else "visual"
        self._origins: dict[Element, tuple[Path, int]] = {}
        self._files: set[Path] = set()
        self._characters = 0
        self.options: list[Element] = []
        """The `<option>` sections, which are left out of `root`."""
        self.root = self._parse(path)
        if self.root.tag not in ("mujoco", "robot"):
            raise InputError(
                f"{path}: begins with <{self.root.tag}>. Give an MJCF file, which begins with "
                "<mujoco>, or a URDF file, which begins with <robot>."
            )
        self.is_urdf = self.root.tag == "robot"
        self.gazebo = self.root.findall("gazebo")
        """A URDF's sections for Gazebo, which are pruned from `root`."""
        if self._prune(self.root, depth=1) > MAX_ELEMENTS:
            raise InputError(f"{path}: has over {MAX_ELEMENTS:,} elements, the limit. Simplify it.")
        self._find_meshes()

    def text(self) -> str:
        """The XML for MuJoCo. Each element starts a line, so that `place` can find its source."""
        for element in self.root.iter():
            element.text = "\n" if len(element) else None
            for child in element:
                child.tail = None if child is element[-1] else "\n"
        return tostring(self.root, encoding="unicode")

    def place(self, remark: str) -> str:
        """The user's file and line, for a MuJoCo message that names a `line N` of `text`."""
        elements, found = list(self.root.iter()), re.search(r"\bline (\d+)", remark)
        if found and 0 < int(found[1]) <= len(elements):
            return self.where(elements[int(found[1]) - 1])
        return str(self.path)

    def where(self, element: Element) -> str:
        return "{}, line {}".format(*self._origins[element])

    def _parse(self, path: Path) -> Element:
        text = read_text(path, MAX_XML_BYTES).rstrip("\0\n")  # PyBullet's humanoid ends in NUL
        self._files.add(path.resolve())
        self._characters += len(text)
        if len(self._files) > MAX_FILES or self._characters > MAX_XML_BYTES:
            raise InputError(
                f"{self.path}: with its includes it passes the limit of {MAX_FILES} files or "
                f"{MAX_XML_BYTES // 2**20} MB. Leave some out."
            )
        builder, parser = TreeBuilder(), expat.ParserCreate()

        def start(tag: str, attributes: dict[str, str]) -> None:
            self._origins[builder.start(tag, attributes)] = path, parser.CurrentLineNumber

        def refuse_entity(*_: object) -> None:
            place = f"{path}, line {parser.CurrentLineNumber}"
            raise InputError(f"{place}: XML entities are not supported. Write their values out.")

        parser.StartElementHandler, parser.EndElementHandler = start, builder.end
        parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse_entity
        try:
            parser.Parse(_COMMENT_OR_DECLARATION.sub(lambda m: "\n" * m[0].count("\n"), text), True)
        except expat.ExpatError as error:
            problem = expat.ErrorString(error.code)
            raise InputError(f"{path}, line {error.lineno}: not valid XML ({problem}).") from None
        return builder.close()

    def _prune(self, element: Element, depth: int) -> int:
        """Remove unused elements, and count those left as if any `<replicate>` were expanded."""
        if depth > MAX_DEPTH:
            raise InputError(f"{self.where(element)}: nested past the limit of {MAX_DEPTH} levels.")
        kept = []
        for child in self._children(element):
            if child.tag.startswith("xacro:"):
                raise InputError(
                    f"{self.where(child)}: this is a xacro template. Expand it first: "
                    f"xacro {self.path.name} > robot.urdf"
                )
            if self._is_used(child, element):
                kept.append(child)
        element[:] = kept
        if element.tag == "material":
            element.attrib.pop("texture", None)
        if element.tag == "hfield":  # terrain is left out, but a geom still names it
            name = element.get("name") or Path(element.get("file", "")).stem
            element.attrib = {"name": name, "nrow": "2", "ncol": "2", "size": "1 1 1 1"}
        copies = self._largest_number(element, "count") if element.tag == "replicate" else 1
        return 1 + max(copies, 1) * sum(self._prune(child, depth + 1) for child in kept)

    def _children(self, element: Element) -> list[Element]:
        children = []
        for child in element:
            if child.tag.lower() != "include":
                children.append(child)
            elif not self.is_urdf:
                folders = [self.path.parent, self._origins[child][0].parent]
                try:
                    path = find_file(child.get("file", ""), folders)
                except InputError as error:
                    raise InputError(f"{self.where(child)}: <include> {error}") from None
                if path.resolve() in self._files:
                    raise InputError(f"{self.where(child)}: {path} is included twice. Keep one.")
                children += self._children(self._parse(path))
        return children

    def _is_used(self, child: Element, parent: Element) -> bool:
        if self.is_urdf and parent.tag != "mujoco":
            # Other programs' sections, such as <gazebo> with its plugins, never reach MuJoCo.
            if parent is self.root:
                return child.tag in _USED_IN_URDF
            return child.tag != self._other_shapes
        self.options += [child] * (child.tag == "option")
        used = child.tag == "compiler" if self.is_urdf else child.tag not in _UNUSED_IN_MJCF
        for element in [child] if used else child.iter():
            if reason := _REFUSED.get(element.tag):
                place = self.where(element)
                raise InputError(f"{place}: <{element.tag}> is not supported; {reason}.")
        return used

    def _largest_number(self, element: Element, key: str) -> int:
        try:
            return max((int(abs(float(word))) for word in element.get(key, "").split()), default=0)
        except (ValueError, OverflowError):
            raise InputError(f"{self.where(element)}: {key} must hold finite numbers.") from None

    def _find_meshes(self) -> None:
        settings = {k: v for element in self.root.iter("compiler") for k, v in element.items()}
        folder = self.path.parent / settings.get("meshdir", settings.get("assetdir", ""))
        key, sizes = "filename" if self.is_urdf else "file", {}
        for mesh in self.root.iter("mesh"):
            if self._largest_number(mesh, "params") > _MAX_MESH_PARAMETER:
                raise InputError(f"{self.where(mesh)}: keep params within {_MAX_MESH_PARAMETER}.")
            if name := mesh.get(key):
                path = self._find_mesh(mesh, name.replace("\\", "/"), folder)
                mesh.set(key, str(path.absolute()))
                sizes[path] = path.stat().st_size
        for compiler in self.root.iter("compiler"):
            compiler.attrib.pop("strippath", None)
        if sum(sizes.values()) > MAX_MESH_BYTES:
            raise InputError(
                f"{self.path}: its meshes pass the limit of {MAX_MESH_BYTES // 2**20} MB in all. "
                "Use coarser ones."
            )

    def _find_mesh(self, mesh: Element, name: str, folder: Path) -> Path:
        written = Path(name.removeprefix("file://").removeprefix("package://"))
        if written.suffix.lower() not in MESH_SUFFIXES:
            raise InputError(
                f"{self.where(mesh)}: {name} must be converted to one of the mesh formats that "
                f"are read: {', '.join(MESH_SUFFIXES)}."
            )
        tried = [folder / written, self._origins[mesh][0].parent / written]
        if name.startswith("package://"):
            # The package is a folder at or above the file, though perhaps under another name.
            within = Path(*written.parts[1:])
            tried += [
                above / at for above in self.path.resolve().parents for at in (written, within)
            ]
        for path in [*tried, folder / written.name]:
            try:
                return find_file(str(path), [Path()])
            except InputError:
                continue
        raise InputError(
            f"{self.where(mesh)}: the mesh {name} is missing. Put it in {folder.absolute()}, or "
            "mend its path."
        )
