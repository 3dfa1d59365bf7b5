#!/usr/bin/env bash
# Sets up, then runs the tests, one to a core. usage: scripts/test.sh [PYTEST ARGUMENTS]
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh dev
OMP_NUM_THREADS=1 exec .venv/bin/python -m pytest -q --numprocesses auto --maxprocesses 8 --dist loadfile "$@"
