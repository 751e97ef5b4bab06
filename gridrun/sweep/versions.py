"""What is installed on a machine, so that a difference between two machines can be named."""

import hashlib
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from gridrun.store.manifest import PACKAGES


def installed() -> dict[str, str]:
    # Without a build's suffix, such as torch's +cpu.
    versions = {name: version(name).partition("+")[0] for name in PACKAGES}
    # Every checkout between two releases has the same version number.
    digest, package = hashlib.sha256(), Path(__file__).parents[1]
    for path in sorted(package.rglob("*.py")):
        digest.update(path.read_text("utf-8").encode())
    return versions | {"gridrun": f"{versions['gridrun']} (code {digest.hexdigest()[:8]})"}


def differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> str:
    """Such as "numpy 2.3.1 instead of 2.4.0", or empty when they agree."""
    return ", ".join(
        f"{name} {theirs.get(name, 'missing')} instead of {expected}"
        for name, expected in ours.items()
        if theirs.get(name) != expected
    )
