"""Whether the cluster runs the same code as this machine."""

import zlib
from pathlib import Path

from gridrun.errors import name_some
from gridrun.sweep import versions

Software = dict[str, dict[str, str]]


def software() -> Software:
    """gridrun counts file by file, because `ray up` never deletes one that has left a checkout."""
    package = Path(__file__).parents[2]
    return {
        "packages": {name: at for name, at in versions.installed().items() if name != "gridrun"},
        "code": {
            path.relative_to(package).as_posix(): f"{zlib.crc32(path.read_bytes()):x}"
            for path in sorted(package.rglob("*.py"))
        },
    }


def describe(here: Software, there: Software) -> str:
    """What is different there, or empty."""
    files = [name for name, ours in here["code"].items() if there["code"].get(name) != ours]
    code = f"other code in gridrun's {name_some(files, 3)}" if files else ""
    packages = versions.differences(here["packages"], there["packages"])
    return "; and ".join(filter(None, (packages, code)))
