#!/usr/bin/env bash
# The shape of the source: includes point one way, and a name means one thing.
# shellcheck disable=SC2154 # make sets top_srcdir
# shellcheck source=tests/support/tap.sh
source "$top_srcdir/tests/support/tap.sh"

# Each rule prints what breaks it in the tree that is the current directory.

# lib/Makefile.inc lists the layers, lowest first.
upward_includes() {
  grep -r --include='*.[ch]' '^#include "' lib | awk -F '[/"]' '
    BEGIN {
      while ((getline <"lib/Makefile.inc") > 0)
        if ($1 == "include lib") rank[$2] = ++layers
    }
    { included = $0; sub(/^[^"]*"/, "", included); sub(/\/.*/, "", included) }
    !($2 in rank) || !(included in rank) || rank[included] > rank[$2]'
}

bindings_on_internals() {
  grep -r --include='*.[ch]' '^#include "' bindings |
    grep -vE '#include "(util|mpi|layout|bsplib|fortran|python)/' || true
}

transports_by_name() {
  grep -rnE --include='*.[ch]' --exclude='settings.[ch]' \
    'rdmai_(self|shm|msg|rma)_|TRANSPORT_(AUTO|RMA|MSG)|net(\.|->)(shm|msg|rma)\>|"transport/(shm|msg|rma)/' \
    lib | grep -v '^lib/transport/' || true
}

repeated_tags() {
  grep -rhoE --include='*.[ch]' '\<(struct|enum|union) [a-z_0-9]+ \{' lib bindings |
    cut -d ' ' -f 2 | sort | uniq -d
}

crowded_folders() {
  find lib bindings -name '*.c' -printf '%h\n' | sort | uniq -c | awk '$1 > 16'
}

# holds RULE LINE FILE...: the rule holds, and would notice that line in those files.
holds() {
  cd "$top_srcdir"
  finds_nothing "$1"
  rm -rf "$work/tree"
  mkdir "$work/tree"
  find lib bindings \( -name '*.[ch]' -o -name Makefile.inc \) -exec cp --parents --no-preserve=mode -t "$work/tree" {} +
  cd "$work/tree"
  for file in "${@:3}"; do
    echo "$2" >>"$file"
  done
  [[ -n $("$1") ]] || fail "the rule does not notice: $2"
}

check "a file includes only its own layer and lower ones" \
  holds upward_includes '#include "context/context.h"' lib/diag/stats.c
check "the bindings stand on the public calls" \
  holds bindings_on_internals '#include "job/job.h"' bindings/bsplib/world.c
check "only the transport layer knows the transports by name" \
  holds transports_by_name 'if (ctx->net.rma)' lib/superstep/fence.c
check "no tag is defined twice" holds repeated_tags 'struct region {' lib/util/sort.c
check "no folder has more than 16 C files" holds crowded_folders '' lib/util/more{1..16}.c
finish
