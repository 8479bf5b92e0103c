#!/usr/bin/env bash
# Runs the programs that use a device without Check, and prints TAP. Each checks its own answer.
# CUDA programs run on the stand-in driver.
set -uo pipefail
# shellcheck source=tests/device/programs.sh
source "${top_srcdir:?run this through make}/tests/device/programs.sh"
use_device standin-cuda

check "heat in CUDA, late" heat 3 13 5
check "pencils in OpenMP" pencils 3
if [[ -z ${TEST_QUICK:-} ]]; then
  STANDIN_SCHEDULE=seeded RDMA_DEVICE_IPC=off check "heat in CUDA, seeded and without IPC" heat 2 12 20
  check "transfers on OpenMP's memory" openmp 2
  check "rdma-bench devices" bench --only ' x 8' --seconds 0.02
  for rows in ' x 8' '32^3' 'dot 2^12'; do
    check "rdma-bench one-device: $rows" bench_alone --only "$rows" --seconds 0.02
  done
  check "rdma-bench busy-stream" bench_busy_stream --only messages --seconds 0.02
fi
finish
