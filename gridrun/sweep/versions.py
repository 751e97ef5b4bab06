"""What is installed on a machine, so that a difference between two machines can be named."""

import zlib
from importlib.metadata import version
from pathlib import Path

from gridrun.errors import name_some
from gridrun.store.manifest import PACKAGES

Software = dict[str, dict[str, str]]


def installed() -> Software:
    """gridrun counts file by file, since all checkouts between two releases have one number."""
    package = Path(__file__).parents[1]
    return {
        # Without a build's suffix, such as torch's +cpu.
        "packages": {p: version(p).partition("+")[0] for p in PACKAGES if p != "gridrun"},
        "code": {
            path.relative_to(package).as_posix(): f"{zlib.crc32(path.read_bytes()):x}"
            for path in sorted(package.rglob("*.py"))
        },
    }


def differences(here: Software, there: Software) -> str:
    """What is different there, or empty."""
    packages = ", ".join(
        f"{name} {there['packages'].get(name, 'missing')} instead of {ours}"
        for name, ours in here["packages"].items()
        if there["packages"].get(name) != ours
    )
    # A file on one side only does not count: `ray up` never deletes one that has left a checkout.
    files = [name for name, ours in here["code"].items() if there["code"].get(name, ours) != ours]
    code = f"other code in gridrun's {name_some(files, 3)}" if files else ""
    return "; and ".join(filter(None, (packages, code)))
