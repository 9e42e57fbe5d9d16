"""A glTF file in memory: its JSON, and all its binary data in one buffer."""

import base64
import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np

from handspring.base.errors import InputError
from handspring.base.files import MAX_DATA_BYTES, read_bytes
from handspring.motion.formats.text import MAX_MAGNITUDE

Json = dict[str, Any]
VERTICES, INDICES = 34962, 34963
"""What a buffer view holds, in OpenGL's numbers."""

_MAGIC, _JSON_CHUNK, _BINARY_CHUNK = b"glTF", b"JSON", b"BIN\0"
_TYPES = {5120: "<i1", 5121: "<u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_IMAGE_KINDS = {b"\x89PNG": "image/png", b"\xff\xd8": "image/jpeg", b"RIFF": "image/webp"}
_MAX_VALUES = 150_000_000
_AGAIN = "Export the file again"


class Document:
    def __init__(self, source: str, tree: Json | None = None) -> None:
        self.source, self.data = source, bytearray()
        self.tree = tree or {"asset": {"version": "2.0"}, "scene": 0, "scenes": [{"nodes": []}]}
        self.losses: list[str] = []
        """What it lacks of the file that it was converted from."""
        self._values_read = 0

    @classmethod
    def parse(cls, content: bytes, source: str) -> "Document":
        """From the bytes of the file called `source`, beside which any other buffers must lie."""
        with damage_reported(source):
            text, binary = _chunks(content) if content.startswith(_MAGIC) else (content, b"")
            document = cls(source, json.loads(text))
            if not str(document.tree["asset"]["version"]).startswith("2."):
                raise InputError(f"{source}: only glTF 2 is read. {_AGAIN} as glTF 2.0.")
            if any("meshopt" in name for name in document.tree.get("extensionsUsed", [])):
                raise InputError(f"{source}: is compressed with meshopt. {_AGAIN} without that.")
            document._join_buffers(binary)
        return document

    def item(self, kind: str, index: Any) -> Json:
        return self.tree[kind][position(index, self.tree.get(kind, []), kind)]

    def values(self, index: int) -> np.ndarray:
        """[count, width] the numbers of an accessor."""
        accessor = self.item("accessors", index)
        shape = _whole(accessor["count"]), _WIDTHS[accessor["type"]]
        self._values_read += shape[0] * shape[1]
        if self._values_read > _MAX_VALUES:
            raise InputError(
                f"{self.source}: its animation passes the limit of {_MAX_VALUES:,} numbers. "
                "Export fewer takes, or shorter ones."
            )
        kind = np.dtype(_TYPES[accessor["componentType"]])
        has_data = "bufferView" in accessor
        values = self._rows(accessor, kind, shape).astype(float) if has_data else np.zeros(shape)
        if sparse := accessor.get("sparse"):
            count, places = _whole(sparse["count"]), sparse["indices"]
            rows = self._rows(places, np.dtype(_TYPES[places["componentType"]]), (count, 1))
            values[rows[:, 0]] = self._rows(sparse["values"], kind, (count, shape[1]))
        if accessor.get("normalized"):
            values = np.maximum(values / np.iinfo(kind).max, -1)
        return finite(values, f"accessor {index}")

    def add(self, kind: str, item: Json) -> int:
        self.tree.setdefault(kind, []).append(item)
        return len(self.tree[kind]) - 1

    def add_values(self, values: np.ndarray, target: int | None = None) -> int:
        """An accessor for `values` [count, width]. Floats are stored as float32."""
        values = np.ascontiguousarray(values, "<f4" if values.dtype.kind == "f" else None)
        view = self._add_view(values.tobytes())
        self.tree["bufferViews"][view] |= {"target": target} if target else {}
        accessor = {
            "bufferView": view,
            "componentType": next(code for code, kind in _TYPES.items() if values.dtype == kind),
            "type": next(name for name, width in _WIDTHS.items() if width == values.shape[1]),
            "count": len(values),
            "min": values.min(axis=0).tolist(),
            "max": values.max(axis=0).tolist(),
        }
        return self.add("accessors", accessor)

    def stored_image(self, content: bytes) -> Json:
        """The keys of an image that is kept in the buffer. Empty if glTF has no such format."""
        for start, kind in _IMAGE_KINDS.items():
            if content.startswith(start):
                return {"bufferView": self._add_view(content), "mimeType": kind}
        return {}

    def picture(self, index: int) -> bytes:
        """The content of an image's file."""
        if "uri" in (image := self.item("images", index)):
            return self._resource(image["uri"])
        view = self.item("bufferViews", image["bufferView"])
        return bytes(memoryview(self.data)[view["byteOffset"] :][: view["byteLength"]])

    def embed_images(self) -> None:
        """Moves pictures that are in other files into this one."""
        with damage_reported(self.source):
            for number, image in enumerate(self.tree.get("images", [])):
                if "uri" in image:
                    if not (stored := self.stored_image(self._resource(image.pop("uri")))):
                        raise ValueError(f"image {number} is not a PNG, JPEG or WebP picture")
                    image |= stored

    def scene(self) -> list[int]:
        """The nodes at the top of the scene, as a list that may be changed."""
        scenes = self.tree.setdefault("scenes", [{}])
        return scenes[position(self.tree.get("scene", 0), scenes, "scenes")].setdefault("nodes", [])

    def wrap(self, turn: np.ndarray, scale: float) -> None:
        """Puts the scene under a new node that turns and scales it. Skins follow their bones."""
        scene = self.scene()
        skinned = [node for node in scene if "skin" in self.item("nodes", node)]
        node: Json = {"name": "Armature", "children": [n for n in scene if n not in skinned]}
        node |= {"rotation": np.roll(turn, -1).tolist(), "scale": [scale] * 3}
        scene[:] = [self.add("nodes", node), *skinned]

    def glb(self) -> bytes:
        buffers = {"buffers": [{"byteLength": len(self.data)}]} if self.data else {}
        text = json.dumps(self.tree | buffers, separators=(",", ":")).encode()
        chunks = {_JSON_CHUNK: text + b" " * (-len(text) % 4), _BINARY_CHUNK: bytes(self.data)}
        body = b"".join(struct.pack("<I4s", len(c), kind) + c for kind, c in chunks.items() if c)
        return struct.pack("<4sII", _MAGIC, 2, 12 + len(body)) + body

    def _join_buffers(self, binary: bytes) -> None:
        spans = []
        for number, buffer in enumerate(self.tree.pop("buffers", [])):
            content = self._resource(buffer["uri"]) if "uri" in buffer else binary
            if len(content) < _whole(buffer["byteLength"]):
                raise ValueError(f"buffer {number} is cut short")
            spans.append((self._append(content), len(content)))
        for number, view in enumerate(self.tree.get("bufferViews", [])):
            start, size = spans[position(view["buffer"], spans, "buffers")]
            offset = _whole(view.get("byteOffset", 0))
            if offset + _whole(view["byteLength"]) > size:
                raise ValueError(f"buffer view {number} reaches past the end of its buffer")
            view |= {"buffer": 0, "byteOffset": start + offset}

    def _resource(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(unquote(uri.partition(",")[2]))
        return read_bytes(side_file(Path(self.source), uri))

    def _rows(self, place: Json, kind: np.dtype, shape: tuple[int, int]) -> np.ndarray:
        view = self.item("bufferViews", place["bufferView"])
        content = memoryview(self.data)[view["byteOffset"] :][: view["byteLength"]]
        strides = _whole(view.get("byteStride", 0)) or kind.itemsize * shape[1], kind.itemsize
        return np.ndarray(shape, kind, content, _whole(place.get("byteOffset", 0)), strides).copy()

    def _add_view(self, content: bytes) -> int:
        view = {"buffer": 0, "byteOffset": self._append(content), "byteLength": len(content)}
        return self.add("bufferViews", view)

    def _append(self, content: bytes) -> int:
        if len(self.data) + len(content) > 2 * MAX_DATA_BYTES:
            raise InputError(
                f"{self.source}: its data passes the limit of {2 * MAX_DATA_BYTES // 2**20} MB. "
                "Export it with smaller textures or a shorter take."
            )
        start = len(self.data)
        self.data += content + bytes(-len(content) % 4)  # glTF aligns its data to four bytes
        return start


def side_file(path: Path, uri: str) -> Path:
    """The file that a glTF file at `path` names. It must be in that file's folder, or below it."""
    named = path.parent / unquote(uri).replace("\\", "/")
    if urlsplit(uri).scheme or not named.resolve().is_relative_to(path.parent.resolve()):
        raise InputError(
            f"{path}: refers to {uri[:200]}, which is outside its folder and so is not read. "
            "Export it as one .glb file."
        )
    if not named.is_file():
        raise InputError(
            f"{path}: needs {named}, which is missing. Copy that file too, or export one .glb file."
        )
    return named


@contextmanager
def damage_reported(source: str) -> Iterator[None]:
    """Turns whatever a malformed file trips over into one message."""
    try:
        yield
    except InputError:
        raise
    except (
        *(ArithmeticError, AttributeError, LookupError, OSError),
        *(RuntimeError, TypeError, ValueError, struct.error),
    ) as error:
        detail = f"found no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{source}: not a whole glTF file ({detail[:120]}). {_AGAIN}.") from None


def position(index: Any, items: list[Any], kind: str) -> int:
    if type(index) is not int or not 0 <= index < len(items):
        raise ValueError(f"it refers to item {index!r} of its {len(items)} {kind}")
    return index


def finite(values: Any, place: str) -> np.ndarray:
    values = np.asarray(values, dtype=float)
    if not (np.abs(values) < MAX_MAGNITUDE).all():
        raise ValueError(f"{place} holds a number that is not finite, or is too large")
    return values


def column_major(transforms: np.ndarray) -> np.ndarray:
    """[N, 16] transforms [N, 3, 4], as glTF lists a matrix."""
    last_rows = np.tile([0.0, 0, 0, 1], (len(transforms), 1, 1))
    return np.concatenate([transforms, last_rows], axis=1).swapaxes(1, 2).reshape(-1, 16)


def _whole(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{value!r} is not a count")
    return value


def _chunks(content: bytes) -> tuple[bytes, bytes]:
    """The JSON and the binary data of a .glb file."""
    if len(content) < 20:
        raise ValueError("it is cut short")
    _, _, length = struct.unpack_from("<4sII", content)
    if length > len(content):
        raise ValueError(f"it is cut short, at {len(content):,} of its {length:,} bytes")
    (size,) = struct.unpack_from("<I", content, 12)
    return content[20 : 20 + size], content[28 + size : length]
