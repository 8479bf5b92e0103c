#!/usr/bin/env bash
# Runs the conjugate gradient example on good, untidy and bad files, and prints TAP.
set -uo pipefail
: "${top_builddir:?run this through make check}" "${top_srcdir:?}" "${MPI_RUN:?}"

if [[ -z ${MPIEXEC:-} ]]; then
  echo "1..0 # SKIP configure found no MPI launcher"
  exit 0
fi

export RUN_SECONDS=${RUN_SECONDS:-60}
# Or Open MPI lingers for seconds after each job that fails.
export OMPI_MCA_odls_base_sigkill_timeout=0
sample=$top_srcdir/examples/cg/plate.mtx
# shellcheck source=tests/support/tap.sh
source "$top_srcdir/tests/support/tap.sh"
file=$work/a.mtx

# run PROCESSES ARGUMENT...: sets output and status.
run() {
  output=$(RDMA_CHECK=on "$MPI_RUN" "$MPIEXEC" "$1" "$top_builddir/examples/cg/cg" "${@:2}")
  status=$?
  [[ $output != *RDMA_CHECK* ]] || status=99
}

# The same for a run that fails. With several processes that ends the job before MPI has freed its
# own memory, so only a lone process is checked for leaks.
run_to_failure() {
  ASAN_OPTIONS=${ASAN_OPTIONS:-}$( (($1 > 1)) && echo :detect_leaks=0) run "$@"
}

# report NAME COMMAND...
report() {
  take_lap
  if "${@:2}"; then
    echo "ok $((++number)) - $1$lap"
  else
    echo "not ok $((++number)) - $1$lap"
    printf '%s\nexit status %d\n' "$output" "$status" | sed 's/^/# /'
  fi
}

solved() {
  ((status == 0)) && [[ $output == *"$1"*"processes   $2"$'\n'*", correct"* ]]
}

same_as() {
  solved "" 1 && [[ $output == "$1" ]]
}

refused() {
  ((status == 1)) && [[ $output == *"cg: $1"* && $(grep -c '^cg: ' <<<"$output") == 1 ]]
}

# [format=array] write "FIELD SYMMETRY" LINE...
write() {
  printf '%b\n' "%%MatrixMarket matrix ${format:-coordinate} $1" "${@:2}" >"$file"
}

# refuses PROCESSES MESSAGE "FIELD SYMMETRY" LINE...
refuses() {
  write "${@:3}"
  run_to_failure "$1" "$file"
  report "refused: ${2#*: }" refused "$file$2"
}

# same_on PROCESSES EXPECTED: only the line with their number differs from the output on one.
same_on() {
  solved "" "$1" && [[ ${output/processes   $1/processes   1} == "$2" ]]
}

all_digits() {
  solved "$1" 1 && (($(grep -Ec '^  after [0-9]+ +[1-9]\.[0-9]{16}e' <<<"$output") > 4))
}

run 1 "$sample"
tidy=$output
report "the sample, with every digit of its residuals" all_digits "60 rows, 260 entries"
for job in "auto 3" "rma 2" "msg 3"; do
  read -r transport count <<<"$job"
  # As Debian configures it, Open MPI 4 has no windows where cross-memory attach is denied.
  RDMA_TRANSPORT=$transport OMPI_MCA_osc=${OMPI_MCA_osc:-^ucx} run "$count" "$sample"
  report "the sample gives the same, $transport, -n $count" same_on "$count" "$tidy"
done

# A graph with scattered edges. Most rows have columns on both sides of their process's block.
awk 'BEGIN {
  n = 301
  printf "%%%%MatrixMarket matrix coordinate real symmetric\n%d %d %d\n", n, n, 10 * n - 9
  for (i = 1; i <= n; i++) {
    print i, i, 0.01
    for (k = 1; k <= 3 && i > 1; k++) {
      j = 1 + i * i * k % 1009 % (i - 1)
      weight = 1 / (k + i % 7)
      print i, j, -weight "\n" i, i, weight "\n" j, j, weight
    }
  }
}' >"$file"
run 1 "$file"
scattered=$output
report "a scattered matrix" all_digits "301 rows"
for count in 2 5; do
  run $count "$file"
  report "it gives the same, -n $count" same_on $count "$scattered"
done

{
  printf '\xef\xbb\xbf'
  sed -e 's/ /\t /g; s/\.5$/.5d0 % a remark/; s/$/ \r\n\r\n%\r/' "$sample" | tr '[:lower:]' '[:upper:]'
} >"$file"
run 1 "$file"
report "BOM, CRLF, tabs, capitals, comments and blank lines change nothing" same_as "$tidy"

awk 'NR == 1 { $5 = "general" } NR == 4 { $3 = 2 * $3 - $1 } { printf "%s\r", $0 }
  NR > 4 && $1 != $2 { printf "%s %s %s\r", $2, $1, $3 }' "$sample" >"$file"
run 1 "$file"
report "a general file with CR line ends gives the same" same_as "$tidy"

# as_array SYMMETRY: the sample, with all its zeros.
as_array() {
  awk -v symmetry="$1" 'NR == 4 { n = $1 } NR > 4 { a[$1, $2] = a[$2, $1] = $3 } END {
    printf "%%%%MatrixMarket matrix array real %s\n%d %d\n", symmetry, n, n
    for (j = 1; j <= n; j++) for (i = symmetry == "general" ? 1 : j; i <= n; i++) print a[i, j] + 0
  }' "$sample" >"$file"
}

for symmetry in general symmetric; do
  as_array $symmetry
  run 1 "$file"
  report "a $symmetry array gives the same" same_as "$tidy"
done

sed '1c%MatrixMarket files begin with a banner\n%MatrixMarket matrix coordinate double hermitian' \
  "$sample" >"$file"
run 1 "$file"
report "one percent sign, double and hermitian give the same" same_as "$tidy"

write "real general" "2 2 4" "1 1 18446744073709551615" "1 2 3e18" "2 1 3e18" "2 2 4e18"
run 1 "$file"
tidy=$output
format=array write "unsigned-integer symmetric" "2 2" 18446744073709551615 {3,4}000000000000000000
run 1 "$file"
report "unsigned integers keep their values past 2^63" same_as "$tidy"

write "integer symmetric" "3 3 6" "1 1 2" "1 2 -1" "2 2 5" "2 3 -1" "3 3 2" "2 2 -2"
run 4 "$file"
report "an upper triangle with a repeat, on more processes than rows" solved "3 rows, 7 entries" 4
run 1 "$file"
tidy=${output#*entries}
write "pattern general" "3 3 4" "1 2" "2 1" "3 2" "3 3"
run 1 "$file"
output=${output/ (*)/}
report "a pattern is its Laplacian plus the identity" same_as "matrix      3 rows, 7 entries$tidy"

run_to_failure 2 "$sample" 3
report "no convergence" refused "$sample: no convergence"
run 1 "$work/none"
report "a missing file" refused "$work/none: cannot open"

refuses 3 ':4: the row is "3", not a whole number from 1 to 2' "real general" "2 2 2" "" "3 1 1"
refuses 2 ': the matrix is not positive definite: iteration' "real symmetric" "2 2 3" "1 1 1" \
  "2 1 -3" "2 2 1"
refuses 1 ': the matrix is not positive definite: (2, 2)' "real general" "2 2 1" "1 1 1"
refuses 1 ':2: the matrix is not square' "real general" "2 3 0"
refuses 1 ':3: the matrix is not symmetric: (2, 1) is 4' "real general" "2 2 1" "2 1 4"
refuses 1 ':1: the field is "complex"' "complex general" "1 1 1" "1 1 1 0"
refuses 1 ':4: a symmetric file lists one triangle' "real symmetric" "2 2 2" "2 1 1" "1 2 1"
refuses 1 ':3: the file ends after 1 of the 2 entries' "real general" "2 2 2" "1 1 1"
refuses 1 ':3: expected 3 numbers (row, column and value), but found 2' "real general" "2 2 1" "1 1"
refuses 1 ':4: there is more after the 1 entries' "real general" "2 2 1" "1 1 1" "2 2 1"
refuses 1 ':3: the value is "1,5\x1b[2J"' "real general" "1 1 1" '1 1 1,5\033[2J'
refuses 1 ':2: 2000000000 rows and 999999999999999 entries need' "pattern general" \
  "2000000000 2000000000 999999999999999"
format=array refuses 1 ':5: the matrix is not symmetric: (1, 2) is 3, but (2, 1) is 2' \
  "real general" "2 2" 1 2 3 4
format=array refuses 1 ':4: the file ends after 2 of the 3 entries' "real symmetric" "2 2" 1 0
format=array refuses 1 ':1: an array lists values' "pattern general" "1 1"
refuses 1 ':1: a skew-symmetric matrix is never' "real skew-symmetric" "2 2 1" "2 1 1"
refuses 1 ':3: the value is "-1", but the banner says unsigned' "unsigned-integer general" "1 1 1" \
  "1 1 -1"
echo "1..$number"
