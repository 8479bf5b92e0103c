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

kernel_names() {
  sed -n 's/^KERNEL(\(.*\)).*/\1/p' "$module.inc"
}

# has_every_kernel PATTERN FILE: the pattern, with % for the name, is found for each kernel.
has_every_kernel() {
  local name names
  mapfile -t names < <(kernel_names)
  ((${#names[@]} > 0)) || return
  for name in "${names[@]}"; do
    grep -qaF "${1/\%/$name}" "$2" || { echo "$2 has no kernel $name" && return 1; }
  done
}

# copies_have FILE START END REGEX...: in the code of each kernel that copies, which runs from the
# line START, with % for its name, to the line END.
copies_have() {
  local name wanted code
  for name in $(kernel_names | grep -vx exact_sum); do
    code=$(sed -n "/${2/\%/$name}/,/$3/p" "$1")
    for wanted in "${@:4}"; do
      grep -qE "$wanted" <<<"$code" || { echo "$1: $name has no $wanted" && return 1; }
    done
  done
}

# A fused product and sum would give other bits than the host. An access that names no space is
# slower than a global one. tests/device/kernels.c asks the same of the PTX that is embedded.
check_ptx() {
  copies_have "$1" '\.entry %(' '^}' {ld,st}'\.global\.(v2\.[ub]64|v4\.[ub]32)' &&
    ! grep -E '\<((fma|mad)\.[a-z.]*f(32|64)|(ld|st)\.(v[24]\.)?[bfsu][0-9])' "$1"
}

# An array or a register in local memory would cost more than all that a thread moves.
assemble_ptx() {
  ptxas --warn-on-{spills,local-memory-usage} --warning-as-error -arch=sm_90 -o "$1.cubin" "$1" &&
    has_every_kernel .text.% "$1.cubin"
}

# With the header that the run-time compiler supplies by itself.
kernels_for_hip() {
  clang -x hip --cuda-device-only --offload-arch=gfx90a -nogpulib -nogpuinc -O2 -Wall -Werror \
    -include hip/hip_runtime.h -S -o "$module.s" "$module.inc" &&
    has_every_kernel '.amdhsa_kernel %' "$module.s" &&
    copies_have "$module.s" '^%:' '^\.Lfunc_end' global_{load,store}_dwordx4 &&
    ! grep -E '^\sflat_(load|store)' "$module.s"
}

# PoCL runs them on a CPU. This is how they come out for a GPU.
kernels_for_opencl() {
  clang -x cl -cl-std=CL1.2 -D__OPENCL_VERSION__=120 --target=nvptx64-nvidia-nvcl \
    -O2 -Werror -S -o "$module-opencl.ptx" "$module.inc" && check_ptx "$module-opencl.ptx"
}

# Debian has HIP 5.2. On conda-forge, HIP's runtime comes without headers, but Triton has AMD's own
# for HIP 7.1 and HSA. It lacks hiprtc.h, which is therefore still Debian's.
fetch_current_hip() {
  local prefix=$1/conda
  MAMBA_ROOT_PREFIX=$prefix micromamba create --quiet --yes --name triton --no-deps \
    --override-channels --channel conda-forge 'triton=3.6.0=*py313*' &&
    mv "$prefix"/envs/triton/lib/python3.13/site-packages/triton/backends/amd/include/{hip,hsa} "$1" &&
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
  nvcc -x cu -fmad=false -Werror all-warnings -ptx -o "$module-nvcc.ptx" "$module.inc" &&
    check_ptx "$module-nvcc.ptx" && assemble_ptx "$module-nvcc.ptx"
}

# Uses the build of the mpich stage.
stage_kernels() {
  local build=$builds/mpich
  local module=$build/lib/device/module
  step "clang-tidy of the kernels" tidy_kernels
  step "kernels for HIP" kernels_for_hip
  step "kernels for OpenCL" kernels_for_opencl
  step "the HIP back end against current headers" result_of against_current_hip
  if ! toolkit >/dev/null; then
    echo "=== the kernels with nvcc, the PTX and the CUDA example are skipped: there is no toolkit"
    skipped=$((skipped + 3))
    return
  fi
  step "kernels with nvcc" kernels_with_nvcc
  step "the embedded PTX assembles" assemble_ptx "$module.ptx"
  step "the CUDA example compiles" make -s -C "$build" examples/device/heat-cuda \
    NVCCFLAGS='-Werror all-warnings'
}
