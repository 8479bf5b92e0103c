#!/usr/bin/env bash
# What "make installcheck" runs: a program in each language, against the installed tree.
# shellcheck source-path=SCRIPTDIR
set -uo pipefail
DESTDIR=${DESTDIR:-}
source "$(dirname "$0")/common.sh"
source "$(dirname "$0")/users.sh"
check_users
check_cmake_users
finish
