"""The `.hatchet_msgpack` file: the content of a `.hatchet` file, encoded as MessagePack."""

from __future__ import annotations

from collections import Counter
from typing import Any, BinaryIO

from ..errors import optional
from ..model import Profile
from .hatchet import heads


def write(profile: Profile, file: BinaryIO) -> None:
    packer = optional("msgpack", "msgpack").Packer(unicode_errors="backslashreplace")
    children = Counter(profile._parents)
    file.write(packer.pack_array_header(2))
    for index, head in enumerate(heads(profile)):  # in preorder, a node's children follow its array's header
        file.write(packer.pack_map_header(len(head) + 1))
        for key, value in head.items():
            file.write(packer.pack(key) + packer.pack(value))
        file.write(packer.pack("children") + packer.pack_array_header(children[index]))
    file.write(packer.pack(profile.devices))


def loads(data: bytes) -> Any:
    """Parses the file node by node, because msgpack refuses deep nesting. Raises ValueError if it is damaged."""
    msgpack = optional("msgpack", "msgpack")
    unpacker = msgpack.Unpacker(max_buffer_size=len(data))
    unpacker.feed(data)
    try:
        parts = unpacker.read_array_header()
        root: dict[str, Any] = {}
        # Each entry is a node, with how many of its keys and children are still to come.
        stack: list[list[Any]] = [[root, unpacker.read_map_header(), 0]]
        while stack:
            node, keys, children = top = stack[-1]
            if children:
                top[2] -= 1
                node["children"].append({})
                stack.append([node["children"][-1], unpacker.read_map_header(), 0])
            elif keys:
                top[1] -= 1
                if (key := unpacker.unpack()) == "children":
                    node[key], top[2] = [], unpacker.read_array_header()
                else:
                    node[key] = unpacker.unpack()
            else:
                stack.pop()
        return [root, *(unpacker.unpack() for _ in range(parts - 1))]
    except (msgpack.UnpackException, TypeError) as error:
        raise ValueError(str(error) or "the data ends early") from error
