#!/usr/bin/env bash
# rdma-bench prints its tables, and refuses bad usage. The devices' tests run its tables of devices.
set -uo pipefail
# shellcheck source=tools/bench/expect.sh
source "$(dirname "$0")/expect.sh"
bench=tools/bench/rdma-bench

prints_help() {
  launch alone $bench --help
  expect 0 1 '^Usage: ' 5 '^  --' 17 '^  [a-z]' \
    9 '^  (supersteps|halos|irregular|collectives|exact|threads|memory|bsp|devices) ' \
    8 '^  (transposes|reverse|lists|meshes|creation|peaks|one-device|busy-stream) '
}

supersteps() {
  launch 2 $bench --seconds 0.02 "${@:2}"
  expect 0 4 '^(MPI|librdma|transport|processes): +[^ ]' \
    "$1" "$work_row( +$time){3}( +$figure){5}( +$time){2}\$" \
    2 "^(put|get) 4096 x 8( +$time){4}( +$figure){4}( +$time){2}\$"
}

all_supersteps() {
  supersteps 10
  expect 0 1 "^put 256 x 512( +$time){4}( +$figure){4}( +$time){2}\$"
}

csv() {
  launch 2 $bench supersteps --csv --only 'x 1 KiB' --seconds 0.02
  expect 0 1 '^table,row,column,value,unit,processes,transport,librdma,mpi$' \
    10 '^supersteps,' 8 '^supersteps,put 1 x 1 KiB,[^,]+,[^,]*,us,2,[a-z]+,[0-9.]+,".+"$' \
    2 "/MPI,$time,ratio,2," 0 '^(MPI:|Microseconds)'
}

halos() {
  launch 2 $bench halos --seconds 0.02 "${@:2}"
  expect 0 "$1" "$halo_row( +$time){6}\$" 2 "^(geometric mean|worst case) +$time\$"
}

halo_as_csv() {
  launch 2 $bench halos --csv --only 'fastest w2 8^3' --seconds 0.02
  expect 0 8 '^halos,' 5 '^halos,fastest w2 8\^3,[^,]+,[^,]+,us,2,' \
    1 '^halos,fastest w2 8\^3,to MPI,[^,]+,ratio,2,' \
    2 '^halos,(geometric mean|worst case),to MPI,[^,]+,ratio,2,' 0 '^Microseconds'
}

parameters() {
  launch 2 $bench bsp --seconds 0.02
  expect 0 4 "^(rdma|bsp)_put (words|blocks)( +-?$time){3}\$"
}

# table PROCESSES TABLE ROWS [COUNT PATTERN]...: ROWS is the text that selects them.
table() {
  launch "$1" $bench "$2" --only "$3" --seconds 0.02
  expect 0 "${@:4}"
}

# refuses PROCESSES MESSAGE [ARGS]
refuses() {
  launch "$1" $bench "${@:3}"
  expect 2 1 "^rdma-bench: $2" 0 '^MPI:'
}

check "help" prints_help
check "refuses an unknown option, in one line" refuses 2 "'--fast' is not an option" --fast
if [[ -n ${TEST_QUICK:-} ]]; then
  check "supersteps of words" supersteps 3 --only 'x 8'
  check "small halos" halos 4 --only ' 8^3'
else
  check "supersteps" all_supersteps
  check "a superstep as CSV" csv
  check "halos" halos 16
  check "a halo as CSV" halo_as_csv
  check "transposes" table 3 transposes '64^3' 1 '^FFTW: +[a-z]' \
    2 "^(rows kept|reordered) 64\^3( +$time){6} +$figure( +$time){2} +$figure\$"
  check "reverse" table 2 reverse '32^3' 2 "$halo_row( +$time){4}\$"
  check "lists" table 3 lists '' 2 "^(appended|scattered) 8000( +$time){7}\$"
  check "meshes" table 3 meshes '2^3' 1 '^PETSc: +[a-z]' \
    1 "^elements 2\^3( +$time){4} +$figure +$time +$figure\$"
  check "creation" table 3 creation '00' 6 "^(grid|boxes|lists|index|shared|like) .*( +$time){3}\$"
  check "peaks" table alone peaks 'plan rows' 1 "^plan rows kept( +-?$time){3}\$"
  check "bsp" parameters
  check "irregular work" table 3 irregular '2^16' \
    3 "^(histogram|gather|counters) 2\^16( +$time){5} +-( +$time){2}\$" \
    1 "^messages 2\^16( +$time +-){2}( +$time +-){2}\$"
  check "irregular work in two buckets and in batches" table 2 irregular 'gather 2^22' \
    1 "^gather 2\^22( +$time){8}\$"
  check "collectives" table 3 collectives '' 1 "^put \+ allreduce( +$time){9}\$" \
    2 "^allreduce (1|2\^10) x 8( +$time){4} +-( +$time){4}\$" \
    1 "^allreduce 2\^20 x 8( +$time){4}( +-){3}( +$time){2}\$"
  check "exact sums" table alone exact '2^14' 2 "^(wide )?dot 2\^14( +$time){3}\$"
  check "threads" table alone threads '2^16' 1 '^cores: +[1-9]' \
    2 "^puts 2\^16( \+ fence)?( +$time){4}\$"
  check "memory" table 2 memory 'ge' 2 "^(get|message)( +$time){3}\$"
  check "refuses a missing value" refuses alone "'--only' needs a value" --only
  check "refuses no time" refuses alone "'0' is no value for --seconds" --seconds 0
  check "refuses a unit" refuses alone "'1s' is no value for --seconds" --seconds 1s
  check "refuses an unknown table" refuses alone "'tables' is not a table" tables
  check "refuses two tables" refuses alone "'bsp' is a second table" halos bsp
  check "refuses to run no row" refuses 2 "no row of supersteps contains 'nothing'" --only nothing
  check "refuses too few processes" refuses alone "supersteps needs 2 processes, not 1" supersteps
  check "refuses fewer than the fewest" refuses alone "bsp needs 2 processes or more, not 1" bsp
  check "refuses too many processes" refuses 3 "halos needs 2 processes, not 3" halos
fi
finish
