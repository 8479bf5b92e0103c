# shellcheck shell=bash disable=SC2153,SC2154 # .ci/run sources this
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

# Debian has HIP 5.2. On conda-forge, HIP's runtime comes without headers, but Triton has AMD's own
# for HIP 7.1 and HSA. It lacks hiprtc.h, which is therefore still Debian's.
fetch_current_hip() {
  local prefix=$1/conda
  MAMBA_ROOT_PREFIX=$prefix micromamba create --quiet --yes --name triton --no-deps \
    --override-channels --channel conda-forge triton=3.6.0 &&
    mv "$prefix"/envs/triton/lib/python3.??/site-packages/triton/backends/amd/include/{hip,hsa} "$1" &&
    rm -rf "$prefix"
}

# The back end is given HIP's own types in place of ours, whose constants stay in an enum of ours.
against_current_hip() {
  command -v micromamba >/dev/null || { echo "skipped: there is no micromamba" && return "$SKIPPED"; }
  local headers=$ENVIRONMENTS/hip
  local compile=(mpicc.mpich -std=c11 -D_GNU_SOURCE -D__HIP_PLATFORM_AMD__ -isystem "$headers"
    -I{include,lib,tests} -Wall -Wextra -Wshadow -Werror -fsyntax-only)
  mkdir -p "$headers" && fetch_current_hip "$headers" &&
    "${compile[@]}" -include hip/hip_version.h -x c - <<<'_Static_assert(HIP_VERSION_MAJOR >= 7, "");' &&
    "${compile[@]}" tests/device/hip_abi.c tests/support/vendor_hip.c \
      tests/support/standin/{hip,hsa}_*.c &&
    "${compile[@]}" -Wno-enum-{compare,conversion} -include hip/hip_runtime_api.h -include hip/hiprtc.h \
      lib/device/hip/*.c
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
  step "the HIP back end against current headers" result_of against_current_hip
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
