"""The files that a config names: where they are, and a fingerprint of each."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..documents import MAX_BYTES, read_yaml
from .fields import Block

MAX_INCLUDED_BYTES = MAX_BYTES // 2  # in all, with a file counted each time it is named


@dataclass
class Inputs:
    """Finds files beside the config or, like deeplenstronomy, from the working directory."""

    folder: Path
    digests: dict[str, str] = field(default_factory=dict)

    def find(self, name: str, block: Block, key: str, *, max_bytes: float) -> Path:
        path = self.look_for(name)
        if path is None:
            problem = f"{name} was not found from {self.folder} or the working directory"
            raise block.error(key, f"{problem}; supply the file or correct its path")
        if path.stat().st_size > max_bytes:
            raise block.error(key, f"{name} is over {max_bytes / 2**20:g} MiB; use a smaller file")
        if name not in self.digests:
            with path.open("rb") as file:
                self.digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return path

    def look_for(self, name: str) -> Path | None:
        candidates = (folder / Path(name).expanduser() for folder in (self.folder, Path.cwd()))
        return next((path.resolve() for path in candidates if path.is_file()), None)

    def include(self, document: dict[str, Any]) -> dict[str, Any]:
        """A copy of `document`, with each `INPUT: file` replaced by the entries of that file."""
        sizes: list[int] = []

        def expand(block: Block) -> dict[str, Any]:
            content = {
                str(key): expand(Block(value, block.where(str(key))))
                if isinstance(value, dict)
                else value
                for key, value in block.content.items()
                if key != "INPUT"
            }
            if "INPUT" in block:
                path = self.find(block.text("INPUT"), block, "INPUT", max_bytes=MAX_BYTES)
                sizes.append(path.stat().st_size)
                if sum(sizes) > MAX_INCLUDED_BYTES:
                    limit = f"{MAX_INCLUDED_BYTES // 1024} KiB"
                    raise block.error("INPUT", f"the INPUTs add up to over {limit}; use fewer")
                content |= read_yaml(path)
            return content

        return expand(Block(document))
