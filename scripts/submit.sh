#!/usr/bin/env bash
# Write test_submission.csv for oodomain_test. Flags go to `robustqa evaluate`.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
evaluate --sub-file submission.csv "$@"
