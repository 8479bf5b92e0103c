# shellcheck shell=bash disable=SC2154 # .ci/run sources this
# ThreadSanitizer, the fuzzers and the compile for aarch64.

PACKAGES+=(clang jq libc6-dev-arm64-cross libclang-rt-dev)
STAGES+=(instrumented)
LINTS+=(check_tidy_nvtx)

NVTX_SOURCES=(lib/diag/nvtx.c tests/diag/profiler.c)
TIDY_FLAGS+=(-DBUILT_WITH='"cc"')
TIDY_SKIP+=("${NVTX_SOURCES[@]}")

check_tidy_nvtx() {
  toolkit >/dev/null || { echo "there is no CUDA toolkit" && return 77; }
  printf '%s\0' "${NVTX_SOURCES[@]}" | tidy mpich -isystem "$(toolkit)/include"
}

# Uses the build of the mpich stage. The packages above leave no reason to skip.
check_instrumented() {
  make -s -C "$builds/mpich" check-instrumented | tee "$builds/instrumented.log" &&
    ! grep -q '# SKIP' "$builds/instrumented.log"
}

stage_instrumented() {
  step "ThreadSanitizer, fuzzers and aarch64" check_instrumented
}
