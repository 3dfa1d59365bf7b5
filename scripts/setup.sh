#!/usr/bin/env bash
# Makes .venv if there is none, and installs the project into it. usage: scripts/setup.sh [EXTRA]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
stamp="$root/.venv/installed${1:+-$1}"

[ -x "$root/.venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
if ! cmp -s "$root/pyproject.toml" "$stamp"; then
  echo "Installing into .venv. The first time, this takes a few minutes." >&2
  "$root/.venv/bin/python" -m pip install --quiet --editable "$root${1:+[$1]}" >&2
  cp "$root/pyproject.toml" "$stamp"
fi
