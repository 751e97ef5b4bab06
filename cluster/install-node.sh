#!/usr/bin/env bash
# Usage: install-node.sh cpu|cuda
# `ray up` runs this on every node, from its copy of the checkout. PYTHON chooses the interpreter,
# and TORCH_CPU_INDEX and pip's own settings choose where packages come from.
set -euo pipefail

build=$1
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
# One for each host, because a lab's machines may share their home folders.
env=$HOME/gridrun-env/$HOSTNAME

if [ ! -x "$env/bin/pip" ]; then
  "$python" -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gridrun needs Python 3.11+.")'
  "$python" -m venv "$env"
fi
install() { "$env/bin/pip" install --quiet --constraint "$checkout/constraints.txt" "$@"; }

# PyPI's torch for Linux brings several GB of CUDA.
if [ "$build" = cpu ]; then
  install --no-deps --index-url "${TORCH_CPU_INDEX:-https://download.pytorch.org/whl/cpu}" torch
fi

# From a copy, so that no build leaves files that a later one would pick up.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -R "$checkout/gridrun" "$checkout/pyproject.toml" "$checkout/README.md" "$scratch"
install "${scratch}[cluster]"

# `ray down` and `ray exec` look for `ray` on the PATH. Last, so that it hides none of the user's.
# shellcheck disable=SC2016
line='export PATH="$PATH:$HOME/gridrun-env/$HOSTNAME/bin"  # gridrun'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
