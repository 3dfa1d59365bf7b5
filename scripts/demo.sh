#!/usr/bin/env bash
# Sets up, then trains a small CNN with mixup and group norm. usage: scripts/demo.sh [OVERRIDES]
set -euo pipefail
scripts=$(dirname "$0")
"$scripts/setup.sh"
exec "$scripts/../.venv/bin/regbench" train +reg=mixup norm=group "$@"
