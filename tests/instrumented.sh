#!/usr/bin/env bash
# Compiles the library anew with clang: under ThreadSanitizer, for libFuzzer, and for
# aarch64. "make check-instrumented" runs this.
set -uo pipefail
: "${top_srcdir:?run this through make}" "${top_builddir:?}" "${MPICC:?}"
# shellcheck source=tests/support/tap.sh
source "$top_srcdir/tests/support/tap.sh"
cd "$top_srcdir" || exit
export OMPI_CC=clang MPICH_CC=clang
runs=20000 rounds=1 seconds=120
[[ -z ${TEST_SOAK:-} ]] || runs=1000000 rounds=20 seconds=1200
# Neither sanitizer of clang 14 starts under the address randomisation of recent kernels.
run=(timeout "$seconds" setarch -R)

read -ra cc <<<"$MPICC"
cc+=(-std=c11 -D_GNU_SOURCE -Iinclude -Ilib -Itests -Wno-unused-command-line-argument)

# compile NAME FLAGS SOURCE...: each result is $work/NAME/SOURCE.o, as file names recur.
compile() {
  local source
  command -v clang || skip "clang is not installed"
  for source in "${@:3}"; do
    mkdir -p "$work/$1/${source%/*}"
  done
  # shellcheck disable=SC2086 # a list of flags
  printf '%s\n' "${@:3}" | xargs -P "$(nproc)" -I {} "${cc[@]}" $2 {} -o "$work/$1/{}.o"
}

# link NAME SANITIZERS [OBJECT-DIRECTORY]: what was not compiled anew comes from the build.
link() {
  local objects
  mapfile -t objects < <(find "$work/$1" "${@:3}" -name '*.o')
  "${cc[@]}" -fsanitize="$2" -o "$work/$1/program" "${objects[@]}" \
    "$top_builddir/lib/.libs/libinternal.a" -ldl -lm -pthread
}

# The devices' back ends and NVTX are left out, as they need flags from configure.
mapfile -t library < <(find lib -name '*.c' ! -path 'lib/device/*/*' ! -name 'nvtx*' \
  ! -name module.c | sort)
# The layers that the fuzzers' input reaches.
mapfile -t fuzzed < <(printf '%s\n' "${library[@]}" |
  grep -E '^lib/(util|job|layout|diag|memory|queue|superstep)/')
readonly FOR_FUZZING="-c -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all"

readonly FOR_THREADS="-c -g1 -fsanitize=thread -Dmmap=team_mmap -Dmunmap=team_munmap"
export TSAN_OPTIONS=halt_on_error=1

# has_no_races NAME SOURCE...
has_no_races() {
  local round
  compile "$1" "$FOR_THREADS" "${@:2}"
  link "$1" thread "$work/threads"
  for ((round = 0; round < rounds; round++)); do
    # The ring stands in for process_vm_readv, whose copies the sanitizer does not see.
    RDMA_SINGLE_COPY=off "${run[@]}" "$work/$1/program"
    RDMA_TRACE=$work/trace RDMA_CHECK=on "${run[@]}" "$work/$1/program"
  done
}

queues_on_a_device() {
  local standin=$top_builddir/tests/support/standin/cuda.so
  [[ -x $work/queues/program ]] || skip "the program of thread queues was not built"
  [[ -e $standin ]] || skip "the stand-in for CUDA was not built"
  TEST_DEVICE=1 RDMA_DEVICE_BACKEND=cuda RDMA_DEVICE_LIBRARY=$standin \
    "${run[@]}" "$work/queues/program"
}

# The suite's own objects, with the instrumented library, on the real MPI. That must be MPICH, as
# it orders its threads by locks that the sanitizer sees.
link_suite() (
  local objects
  [[ -n ${SUITE_LINK:-} ]] || skip "the suite needs Check"
  [[ $("$MPIEXEC" --version 2>&1) == *HYDRA* ]] || skip "the MPI is not MPICH"
  mapfile -t objects < <(find "$work/threads/lib" -name '*.o')
  cd "$top_builddir" || exit
  ln -s "$PWD/tests/support" "$work/support" # where the suite looks for the stand-ins
  # shellcheck disable=SC2086 # a list of files and flags
  "${cc[@]}" -fsanitize=thread -o "$work/suite" "${objects[@]}" $SUITE_LINK lib/.libs/libinternal.a \
    -Wl,--defsym=team_mmap=mmap,--defsym=team_munmap=munmap
)

# beside_the_thread GROUPS [SETTING...]
beside_the_thread() {
  [[ -x $work/suite ]] || skip "the suite was not linked"
  # shellcheck disable=SC2086 # a list of groups
  env RDMA_PROGRESS=thread UCX_MEM_EVENTS=no "${@:2}" RUN_SECONDS=$seconds \
    "$MPI_RUN" "$MPIEXEC" 2 setarch -R "$work/suite" --inside $1
}

# fuzz NAME SOURCE...
fuzz() {
  compile "$1" "$FOR_FUZZING" "${@:2}"
  link "$1" fuzzer,address,undefined "$work/library"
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
  fuzz matrix tests/examples/fuzz_matrix.c examples/cg/{market,matrix}.c
}

# On x86 every ordering but the strongest compiles to a plain move; here each needs its instruction.
orders_on_aarch64() {
  local source sources headers=/usr/aarch64-linux-gnu/include
  local target="--target=aarch64-linux-gnu -nostdlibinc -isystem $headers -Wall -Wextra -Werror"
  [[ -d $headers ]] || skip "libc6-dev-arm64-cross is not installed"
  mapfile -t sources < <(grep -lE 'memory_order|__(x86_64|aarch64|SSE2)__' "${library[@]}")
  [[ -z ${TEST_SOAK:-} ]] || sources=("${library[@]}")
  compile arm "-S $target" "${sources[@]}"
  for source in "${sources[@]}"; do
    local assembly=$work/arm/$source.o
    (($(grep -c memory_order_release "$source") <= $(grep -cwE 'stlr[bh]?' "$assembly") &&
      $(grep -c memory_order_acquire "$source") <= $(grep -cwE 'ldar[bh]?' "$assembly"))) ||
      fail "$source has lost an ordering"
  done
}

check "the library compiles for ThreadSanitizer" \
  compile threads "$FOR_THREADS" "${library[@]}" tests/support/thread_mpi.c
check "three contexts and all signalling in shared memory, under ThreadSanitizer" \
  has_no_races protocols tests/transport/races.c tests/support/life_cycle.c
check "thread queues beside their context, under ThreadSanitizer" \
  has_no_races queues tests/context/queue_races.c tests/support/operations.c
check "the same with device memory" queues_on_a_device
check "the suite links with that library" link_suite
check "the progress thread, under ThreadSanitizer" \
  beside_the_thread progress-thread RDMA_TRANSPORT=msg RDMA_TRACE="$work/trace-%p"
check "the same with exchanges and split fences on a device" \
  beside_the_thread device-halo-thread TEST_DEVICE=standin-cuda STANDIN_LEAKS=0
check "the library compiles for libFuzzer" compile library "$FOR_FUZZING" "${fuzzed[@]}"
check "$runs damaged batches" fuzz batch tests/queue/fuzz_batch.c tests/support/thread_mpi.c
check "$runs texts as settings" fuzz settings tests/util/fuzz_settings.c
check "$runs files as matrices" fuzz_matrix
check "the protocols compile for aarch64, with their orderings" orders_on_aarch64
finish
