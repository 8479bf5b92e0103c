#!/usr/bin/env bash
# Runs the Python examples, and prints TAP. TEST_QUICK=1 runs each only once.
# shellcheck source=tests/bindings/common.sh
source "${top_srcdir:?run this through make check}/tests/bindings/common.sh"
require "${PYTHON:-}" Python

here=$top_srcdir/examples/python
heat=(heat.py --size 23 --steps 20) pagerank=(pagerank.py --pages 500 --links 2000)
cd "$work" || exit

# The optional packages are hidden, whether or not they are installed.
mkdir hidden
echo 'raise ImportError' | tee hidden/tqdm.py >hidden/matplotlib.py
plain=(env PYTHONPATH="$work/hidden${PYTHONPATH:+:$PYTHONPATH}" "$PYTHON")

# solves COUNT EXAMPLE [ARGS]: on 3 processes, RDMA_CHECK watches.
solves() {
  local -x RDMA_CHECK=off
  [[ $1 != 3 ]] || RDMA_CHECK=on
  capture "$MPI_RUN" "$MPIEXEC" "$1" "${plain[@]}" "$here/$2" "${@:3}"
  succeeded_with "correct with nprocs = $1:" && [[ $output != *RDMA_CHECK* ]]
}

# The first run leaves the ranks that the others must match.
ranks_alike() {
  solves "$1" "${pagerank[@]}" && grep 'has rank' <<<"$output" >ranks || return
  [[ -e first-ranks ]] || cp ranks first-ranks
  cmp -s ranks first-ranks
}

draws() {
  capture "$MPI_RUN" "$MPIEXEC" 4 "$PYTHON" "$here/${heat[0]}" "${heat[@]:1}"
  succeeded_with "correct with nprocs = 4:" && [[ $output == *20/20* ]] &&
    [[ $(head -c 4 heat.png) == ?PNG ]]
}

# refuses EXAMPLE [ARGS]
refuses() {
  capture "$MPI_RUN" none alone "${plain[@]}" "$here/$1" "${@:2}"
  failed_with "$2 must be at least 1"
}

# notices EDIT EXAMPLE [ARGS]: the edit breaks the parallel part of the example.
notices() {
  sed "$1" "$here/$2" >"broken-$2"
  capture "$MPI_RUN" "$MPIEXEC" 1 "${plain[@]}" "broken-$2" "${@:3}"
  failed_with WRONG
}

verdict "heat, -n 3" solves 3 "${heat[@]}"
verdict "pagerank, -n 3" ranks_alike 3
if [[ ${TEST_QUICK:-} != 1 ]]; then
  verdict "pagerank has the same bits, -n 1" ranks_alike 1
  verdict "heat with an empty block, -n 3" solves 3 heat.py --size 2 --steps 5
  verdict "pagerank with an empty range, -n 3" solves 3 pagerank.py --pages 2 --links 3
  verdict "heat notices a wrong answer" notices 's/periodic=True/periodic=False/' "${heat[@]}"
  verdict "pagerank notices a wrong answer" notices 's/ + dangling \/ npages//' "${pagerank[@]}"
  verdict "heat refuses a bad size" refuses heat.py --size 0
  verdict "pagerank refuses a bad size" refuses pagerank.py --pages 0
  title="heat shows a progress bar and draws a picture, -n 4"
  if "$PYTHON" -c 'import matplotlib, tqdm' 2>/dev/null; then
    verdict "$title" draws
  else
    echo "ok $((++number)) - $title # SKIP tqdm or Matplotlib is not installed"
  fi
fi
finish
