#!/usr/bin/env bash
# Train on the in-domain data. Flags go to `robustqa train`.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
start train "$@"
