# shellcheck shell=bash disable=SC2154 # .ci/run sources this
# What "make check" cannot show of the device code: that the vendors' compilers take it. Debian has
# no CUDA toolkit in main, so what needs one is checked where nvcc is on PATH, and else skipped.

toolkit() {
  local nvcc
  nvcc=$(command -v nvcc) && echo "$(dirname "$(realpath "$nvcc")")/.."
}

# The stand-in includes the kernels' source, which the build joins into one file.
tidy_kernels() {
  sources "$NEEDS_BUILD" | tidy mpich -I"$build"
}

# has_every_kernel PATTERN FILE: the pattern, with % for the name, is found for each kernel.
has_every_kernel() {
  local name names
  mapfile -t names < <(sed -n 's/^KERNEL(\(.*\)).*/\1/p' "$module.inc")
  ((${#names[@]} > 0)) || return
  for name in "${names[@]}"; do
    grep -qaF "${1/\%/$name}" "$2" || { echo "$2 has no kernel $name" && return 1; }
  done
}

# With the header that the run-time compiler supplies by itself.
kernels_for_hip() {
  clang -x hip --cuda-device-only --offload-arch=gfx90a -nogpulib -nogpuinc -O2 -Wall -Werror \
    -include hip/hip_runtime.h -S -o "$module.s" "$module.inc" &&
    has_every_kernel '.amdhsa_kernel %' "$module.s"
}

kernels_with_nvcc() {
  nvcc -x cu -fmad=false -Werror all-warnings -cubin -o "$module-nvcc.cubin" "$module.inc" &&
    has_every_kernel .text.% "$module-nvcc.cubin"
}

# A fused product and sum would give other bits than the host.
embedded_ptx() {
  ! grep -E '\<(fma|mad)\.[a-z.]*f(32|64)' "$module.ptx" &&
    ptxas --warning-as-error -arch=sm_90 -o "$module.cubin" "$module.ptx" &&
    has_every_kernel .text.% "$module.cubin"
}

# Uses the build of the mpich stage.
stage_kernels() {
  local build=$builds/mpich
  local module=$build/lib/device/module
  step "clang-tidy of the kernels" tidy_kernels
  step "kernels for HIP" kernels_for_hip
  if ! toolkit >/dev/null; then
    echo "=== the kernels with nvcc, the PTX and the CUDA example are skipped: there is no toolkit"
    skipped=$((skipped + 3))
    return
  fi
  step "kernels with nvcc" kernels_with_nvcc
  step "the embedded PTX assembles" embedded_ptx
  step "the CUDA example compiles" make -s -C "$build" examples/device/heat-cuda \
    NVCCFLAGS='-Werror all-warnings'
}
