#!/usr/bin/env bash
# Runs BSPlib programs, right and wrong, and prints TAP. With TEST_QUICK=1, it runs a few.
set -uo pipefail
: "${top_srcdir:?run this through make check}" "${top_builddir:?}" "${MPI_RUN:?}" "${MPICC:?}"

if [[ -z ${MPIEXEC:-} ]]; then
  echo "1..0 # SKIP configure found no MPI launcher"
  exit 0
fi

export LC_ALL=C RUN_SECONDS=${RUN_SECONDS:-60} OMPI_MCA_ess_singleton_isolated=1
readonly program=$top_builddir/tests/bindings/bsplib/check-bsp
# shellcheck source=tests/bindings/at_once.sh
source "$top_srcdir/tests/bindings/at_once.sh"

# ended STATUS LINE...: the job's status matches the pattern, and it said just these, in any order.
ended() {
  # shellcheck disable=SC2053 # it is a pattern
  [[ $status == $1 && $status != 124 ]] &&
    diff <(sed -n 's/^said: //p' <<<"$output" | sort) <(printf '%s\n' "${@:2}" | sed '/^$/d' | sort)
}

# semantics TRANSPORT COUNT SEED
semantics() {
  export RDMA_TRANSPORT=$1 TEST_SEED=${TEST_SEED:-$3}
  launch "$2" "$program" semantics
  # Where Open MPI 4 has no windows, the library names a setting that helps.
  if ((status != 0)) && [[ $output =~ OMPI_MCA_osc=([a-z0-9,]+) ]]; then
    OMPI_MCA_osc=${BASH_REMATCH[1]} launch "$2" "$program" semantics
  fi
  ((status == 0)) && grep -qx "passed on ${2/alone/1}" <<<"$output"
}

# life CASE COUNT STATUS LINE...
life() {
  launch "$2" "$program" "$1"
  ended "${@:3}"
}

reads_input() {
  # shellcheck disable=SC2016 # the inner shell expands these
  launch alone sh -c 'echo 2 | "$0" -n 3 "$1" reads-input' "$MPIEXEC" "$program"
  ended 0 'before, 3' '0 of 2 after 1' '1 of 2 after 0' 'after, 2'
}

# A leak checker would find all of MPI's memory in the child.
forks() {
  ASAN_OPTIONS=detect_leaks=0 life forks alone 0 after
}

frees_before_the_sync() {
  RDMA_CHECK=1 RDMA_ON_ERROR=abort life frees-before-sync 2 0 after
}

across_hosts() {
  launch 2x1 true
  ((status == 0)) || skip "pretend hosts are not available" || return
  life asks-for-more 2x2 0 '0 of 4 after 3' '1 of 4 after 0' '2 of 4 after 1' '3 of 4 after 2' after &&
    life owns-mpi 2x2 0 '0 of 2 after 1' '1 of 2 after 0' after
}

# misuse CASE COUNT PATTERN: the job fails, and says why in one line.
misuse() {
  launch "$2" "$program" "$1"
  ended '[1-9]*' && [[ $(grep -c '^bsp' <<<"$output") == 1 ]] && grep -qE "^bsp.*$3" <<<"$output"
}

# compiles COMPILER FLAG...: a program of old, on the library as it was built.
compiles() {
  local mpicc flags
  read -ra mpicc <<<"$MPICC"
  read -d '' -ra flags < <(sed -nE 's/^(CFLAGS|SANITIZER_LDFLAGS) = //p' "$top_builddir/Makefile")
  "$@" -c -o "$TMPDIR/empty.o" /dev/null || skip "there is no $*" || return
  "$@" -pedantic -Wall -Wextra -Werror -I"$top_srcdir/include" -c -o "$TMPDIR/c89.o" \
    "$top_srcdir/tests/bindings/bsplib/c89.c" &&
    "$top_builddir/libtool" --tag=CC --mode=link "${mpicc[@]}" "${flags[@]}" -no-install \
      -o "$TMPDIR/c89" "$TMPDIR/c89.o" "$top_builddir/lib/librdma_bsp.la" || return
  launch 2 "$TMPDIR/c89"
  ended 0 'done on 2'
}

# A star marks the cases of a quick run.
misuses() {
  cat <<'TABLE'
begin-zero           alone  bsp_begin: maxprocs is 0
begin-twice          alone  bsp_begin: called twice
begin-on-some        2      bsp_begin: pid 1 ended without calling it
init-null            alone  bsp_init: spmd is NULL
init-twice           alone  bsp_init: call it once
init-inside          alone  bsp_init: call it once
init-without-spmd    2      bsp_init: the SPMD function returned without calling bsp_begin
no-end               alone  exit: the program ended inside the SPMD part
finalize-inside      alone  MPI_Finalize: called inside the SPMD part
end-meets-sync*      3      bsp_sync: pid 2 is in bsp_end, but pid 0 in bsp_sync
end-meets-push       2      bsp_end: pid 0 is in bsp_end, but pid 1 in bsp_sync
after-put*           alone  bsp_put: called outside the SPMD part, after bsp_end
after-qsize          alone  bsp_qsize: called outside the SPMD part, after bsp_end
after-end            2      bsp_end: called outside the SPMD part, after bsp_end
put-pid              alone  bsp_put: there is no pid 1
hpget-pid            alone  bsp_hpget: there is no pid -1
put-size             alone  bsp_put: nbytes is -4
get-offset           alone  bsp_get: offset is -4
put-range*           alone  bsp_put: 4 bytes at offset 5 pass the end of pid 0's region \(8 bytes
get-range            alone  bsp_get: 2147483647 bytes at offset 2147483647 pass the end
put-source           alone  bsp_put: the source is NULL
hpput-inner          alone  bsp_hpput: 0x[0-9a-f]+ is not registered
put-early            alone  bsp_put: the registration of 0x[0-9a-f]+ takes effect at the next
get-popped           alone  bsp_get: 0x[0-9a-f]+ is not registered
put-hidden           alone  bsp_put: .* pass the end of pid 0's region \(2 bytes
put-to-null          2      bsp_put: .* pass the end of pid 1's region \(0 bytes
put-by-null          2      bsp_put: NULL names no remote area
push-size            alone  bsp_push_reg: size is -1
push-all-null        alone  bsp_push_reg: push 1 .* has a size, but is NULL on every process
push-all-null-last   alone  bsp_push_reg: push 1 .* has a size, but is NULL on every process
pop-twice            alone  bsp_pop_reg: 0x[0-9a-f]+ is not registered, or has been popped
pop-null             alone  bsp_pop_reg: pop 1 .* is NULL on every process, but no registration is
push-on-one          3      bsp_sync: the number of bsp_push_reg .* is 1 on pid 2, but 0 on pid 0
pop-on-one           2      bsp_sync: the number of bsp_pop_reg .* is 1 on pid 1, but 0 on pid 0
pop-another*         2      bsp_pop_reg: pop 1 .* names different registrations
pop-null-for-address 2      bsp_pop_reg: pop 1 .* names different registrations
tagsize-null         alone  bsp_set_tagsize: tag_nbytes is NULL
tagsize-negative     alone  bsp_set_tagsize: the tag size is -1
tagsize-on-one       2      bsp_sync: the number of bsp_set_tagsize .* is 1 on pid 1, but 0 on pid 0
tagsize-differs      2      bsp_sync: the size given to bsp_set_tagsize is 1 on pid 1, but 0 on
send-pid             alone  bsp_send: there is no pid 1
send-size            alone  bsp_send: payload_nbytes is -1
send-tag             alone  bsp_send: tag is NULL
send-payload         alone  bsp_send: payload is NULL
qsize-count          alone  bsp_qsize: nmessages is NULL
qsize-bytes          alone  bsp_qsize: accum_nbytes is NULL
get_tag-status       alone  bsp_get_tag: status is NULL
get_tag-tag          alone  bsp_get_tag: tag is NULL
move-size            alone  bsp_move: reception_nbytes is -1
move-payload         alone  bsp_move: payload is NULL
move-empty           alone  bsp_move: the queue is empty
hpmove-tag           alone  bsp_hpmove: tag_ptr is NULL
hpmove-payload       alone  bsp_hpmove: payload_ptr is NULL
TABLE
  for call in end pid time sync {push,pop}_reg {,hp}{put,get,move} set_tagsize send qsize get_tag; do
    echo "before-$call alone bsp_$call: called outside the SPMD part, before bsp_begin"
  done
}

check "the rules and the model, auto, -n 3" semantics auto 3 1
check "pid 0 reads its input and asks for fewer processes" reads_input
if [[ ${TEST_QUICK:-} != 1 ]]; then
  check "the rules and the model, with no launcher" semantics auto alone 2
  check "the rules and the model, rma, -n 2" semantics rma 2 3
  check "the rules and the model, msg, -n 4" semantics msg 4 4
  check "a C89 program" compiles cc -x c -std=c89
  check "a C++98 program" compiles c++ -x c++ -std=c++98
  check "more processes are asked for" life asks-for-more 2 0 '0 of 2 after 1' '1 of 2 after 0' after
  check "the program starts and ends MPI" life owns-mpi 3 0 '0 of 2 after 1' '1 of 2 after 0' after
  check "the job ends across hosts" across_hosts
  check "bsp_nprocs is the only call" life only-counts 2 0 2 2
  check "pid 0 never begins" life never-begins 2 0 usage
  check "pid 0 fails before it begins" life fails-before 2 3 usage
  check "pid 0 fails after the end" life fails-after 2 4 '0 of 2 after 1' '1 of 2 after 0' after
  check "one process fails inside" life fails-inside 2 '[1-9]*'
  check "RDMA_CHECK lets an area be freed once it is popped" frees_before_the_sync
  check "a forked child exits" forks
  check "one process aborts" life one-aborts 4 '[1-9]*' '100%s of 1'
  check "an abort before MPI has started" life aborts-before alone 1 early
fi
while read -r name count pattern; do
  [[ ${TEST_QUICK:-} != 1 || $name == *\* ]] || continue
  check "misuse: ${name%\*}" misuse "${name%\*}" "$count" "$pattern"
done < <(misuses)
finish
