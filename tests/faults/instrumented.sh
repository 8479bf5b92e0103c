#!/usr/bin/env bash
# Compiles parts of the library anew with clang: under ThreadSanitizer, for libFuzzer, and for
# aarch64. The other parts come from the build's own archive. "make check-instrumented" runs this.
set -uo pipefail
: "${top_srcdir:?run this through make}" "${top_builddir:?}" "${MPICC:?}"
# shellcheck source=tests/tap.sh
source "$top_srcdir/tests/tap.sh"
cd "$top_srcdir" || exit
export OMPI_CC=clang MPICH_CC=clang
# Neither sanitizer of clang 14 starts under the address randomisation of recent kernels.
run=(timeout 1200 setarch -R)
here=tests/faults runs=20000 rounds=1
[[ -z ${TEST_SOAK:-} ]] || runs=1000000 rounds=20

cc() {
  # shellcheck disable=SC2086 # it may have arguments
  $MPICC -std=c11 -D_GNU_SOURCE -I"$top_srcdir/include" -I"$top_srcdir/lib" \
    -Wno-unused-command-line-argument "$@"
}

# compile DIRECTORY FLAGS SOURCE...: a process for each directory of sources, as names recur.
compile() {
  local output=$work/$1 flags source part job jobs=()
  local -A parts
  read -ra flags <<<"$2"
  command -v clang || skip "clang is not installed"
  for source in "${@:3}"; do
    parts[${source%/*}]+=" $top_srcdir/$source"
  done
  for part in "${!parts[@]}"; do
    mkdir -p "$output/${part//\//-}"
    # shellcheck disable=SC2086 # a list of paths
    (cd "$output/${part//\//-}" && cc "${flags[@]}" ${parts[$part]}) &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job"; done
}

# link DIRECTORY SANITIZERS
link() {
  cc -fsanitize="$2" -o "$work/$1/program" "$work/$1"/*/*.o "$top_builddir/lib/.libs/libinternal.a" \
    -ldl -lm -pthread
}

protocols=(lib/{base,core,transport,halo}/*.c lib/diag/{diag,stats,trace}.c)

has_no_races() {
  local round
  compile threads "-c -g -fsanitize=thread -Dmmap=team_mmap -Dmunmap=team_munmap" \
    "${protocols[@]}" $here/{races,team,life}.c
  link threads thread
  export TSAN_OPTIONS=halt_on_error=1
  for ((round = 0; round < rounds; round++)); do
    # The ring stands in for process_vm_readv, whose copies the sanitizer does not see.
    RDMA_SINGLE_COPY=off "${run[@]}" "$work/threads/program"
    RDMA_TRACE=$work/trace RDMA_CHECK=on "${run[@]}" "$work/threads/program"
  done
}

# fuzz NAME SOURCE...
fuzz() {
  compile "$1" "-c -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all" \
    "$here/fuzz_$1.c" "${@:2}"
  link "$1" fuzzer,address,undefined
  mkdir -p "$work/$1/corpus"
  # A batch may ask for any amount of memory, and must then be refused.
  ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=32 \
    "${run[@]}" "$work/$1/program" -seed="${TEST_SEED:-1}" -runs=$runs -max_len=2048 -timeout=20 \
    -close_fd_mask=2 -verbosity=0 -artifact_prefix="$top_builddir/" "$work/$1/corpus"
}

fuzz_matrix() {
  local kind
  mkdir -p "$work/matrix/corpus"
  for kind in 'real general' 'integer symmetric'; do
    printf '%s\n' "%%MatrixMarket matrix coordinate $kind" '% comment' '2 2 3' '1 1 4' '2 1 0' \
      '2 2 3' >"$work/matrix/corpus/$kind"
  done
  printf '%s\n' '%%MatrixMarket matrix coordinate pattern general' '3 3 2' '1 2' '3 2' \
    >"$work/matrix/corpus/pattern"
  printf '%s\n' '%MatrixMarket matrix array double hermitian' '2 2' 4 0 3 >"$work/matrix/corpus/array"
  fuzz matrix examples/cg/{market,matrix}.c
}

# On x86 every ordering but the strongest compiles to a plain move; here each needs its instruction.
orders_on_aarch64() {
  local source sources headers=/usr/aarch64-linux-gnu/include
  local target="--target=aarch64-linux-gnu -nostdlibinc -isystem $headers -Wall -Wextra -Werror"
  [[ -d $headers ]] || skip "libc6-dev-arm64-cross is not installed"
  mapfile -t sources < <(grep -lE 'memory_order|__(x86_64|aarch64|SSE2)__' "${protocols[@]}")
  [[ -z ${TEST_SOAK:-} ]] || sources=("${protocols[@]}")
  compile arm "-S $target" "${sources[@]}"
  for source in "${sources[@]}"; do
    local part=${source%/*} name=${source##*/}
    local assembly=$work/arm/${part//\//-}/${name%.c}.s
    (($(grep -c memory_order_release "$source") <= $(grep -cw stlr "$assembly") &&
      $(grep -c memory_order_acquire "$source") <= $(grep -cw ldar "$assembly"))) ||
      fail "$source has lost an ordering"
  done
}

check "two contexts and all signalling in shared memory, under ThreadSanitizer" has_no_races
check "$runs damaged batches" fuzz batch $here/team.c lib/base/numbers.c lib/diag/stats.c \
  lib/core/{apply,batch,inbox,overlap,pattern,plan,stage}.c
check "$runs texts as settings" fuzz settings lib/base/{report,settings,spelling}.c \
  lib/diag/{json,trace_path}.c
check "$runs files as matrices" fuzz_matrix
check "the protocols compile for aarch64, with their orderings" orders_on_aarch64
finish
