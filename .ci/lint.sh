# shellcheck shell=bash disable=SC2034,SC2154 # .ci/run sources this
# The lint stage: clang-format, shellcheck, clang-tidy, ruff and mypy. None needs a build or starts
# an MPI job.

LINTS=(check_format check_scripts check_python_style check_python_types tidy_petsc tidy_shmem
  tidy_cuda tidy_cxx tidy_python tidy_library tidy_programs)
# The linters, and the packages whose types mypy reads.
PYTHON_TOOLS=(ruff==0.17.8 mypy==2.5.0 hatchling==1.33.0 matplotlib==3.11.2 mpi4py==4.1.2 numpy==2.4.6)
SOURCE_FOLDERS=(benchmarks bindings examples include lib tests tools)

# Files that need headers or flags of their own.
readonly NEEDS_PETSC='^benchmarks/petsc\.c$' NEEDS_SHMEM='^benchmarks/shmem\.c$'
readonly NEEDS_CUDA='^tests/.*cuda[^/]*\.c$|/nvtx\.c$|^tests/diag/profiler\.c$'
readonly NEEDS_BUILD='^tests/support/standin/kernels\.c$' # see kernels.sh
readonly NEEDS_PYTHON='/python/.*\.c$'
readonly LIBRARY='^(lib|bindings)/'

# sources REGEX: the source files whose paths match.
sources() {
  find "${SOURCE_FOLDERS[@]}" -type f | grep -E "$1" | sort
}

ordinary_c() {
  sources '\.c$' | grep -vE "$NEEDS_PETSC|$NEEDS_SHMEM|$NEEDS_CUDA|$NEEDS_BUILD|$NEEDS_PYTHON"
}

check_format() {
  sources '\.([ch]|[ch]pp|cu)$' | xargs clang-format --dry-run -Werror
}

check_scripts() {
  grep -rlIZE '^#(!.*\<(ba)?sh$| shellcheck shell=)' .ci "${SOURCE_FOLDERS[@]}" |
    xargs -0 shellcheck --external-sources
}

# python_tool NAME [ARGS]: installs them all at the first use.
python_tool() {
  [[ -e $builds/tools/complete ]] || {
    /usr/bin/python3 -m venv "$builds/tools" &&
      "$builds/tools/bin/pip" install --quiet --no-compile "${PYTHON_TOOLS[@]}" >&2 &&
      touch "$builds/tools/complete"
  } || return
  "$builds/tools/bin/$1" "${@:2}"
}

check_python_style() {
  local status=0
  python_tool ruff check --no-cache . || status=1
  python_tool ruff format --no-cache --diff . && return $status
}

check_python_types() {
  python_tool mypy --cache-dir "$builds/tools/mypy-cache"
}

# clang-tidy runs every check over every declaration, also those in system headers, and MPICH has
# thousands. This writes a copy of its prototypes with only the functions that our sources name.
write_short_mpi_header() {
  local header
  header=$(pkg-config --variable=includedir mpich)/mpi_proto.h
  [[ -e $header && ! -e $builds/mpi/mpi_proto.h ]] || return 0
  mkdir -p "$builds/mpi"
  grep -rhoE 'MPIX?_[A-Z][a-z0-9_]+\>' "${SOURCE_FOLDERS[@]}" | sort -u >"$builds/mpi/names"
  sed '/^#/d' "$header" | awk -v RS=';' -v names="$builds/mpi/names" '
    BEGIN { getline all <names; split(all, list, "\n"); for (i in list) named[list[i]] }
    /enum [A-Za-z_]+ \{/ { print $0 ";" }
    /QMPI_/ || !match($0, /MPIX?_[A-Za-z0-9_]+\(/) { next }
    substr($0, RSTART, RLENGTH - 1) in named { print $0 ";" }' >"$builds/mpi/mpi_proto.h"
}

# tidy PACKAGES [FLAG...]: checks the files named on standard input, with those packages' headers.
# Most use MPICH, as Open MPI's handles are pointers, and sizeof on them looks suspicious.
tidy() {
  local includes
  write_short_mpi_header
  read -ra includes <<<"$(pkg-config --cflags-only-I "$1" | sed 's/\(^\| \)-I/ -isystem /g')"
  xargs -P "$(nproc)" -I {} clang-tidy --quiet {} -- -std=c11 -D_GNU_SOURCE \
    -I{include,lib,bindings,tests,tools} -isystem "$builds/mpi" "${includes[@]}" -DMPIO_INCLUDE \
    -D__HIP_PLATFORM_AMD__= -DCL_TARGET_OPENCL_VERSION=120 "${@:2}" 2>&1 |
    sed '/^[0-9]* warnings\? generated\.$/d'
}

# Only the header of Fortran's descriptors is taken from GCC, whose other headers clang cannot read.
tidy_library() {
  local descriptors
  descriptors=$(gfortran -print-file-name=include/ISO_Fortran_binding.h) || return
  mkdir -p "$builds/mpi" && ln -sf "$descriptors" "$builds/mpi" || return
  ordinary_c | grep -E "$LIBRARY" | tidy mpich
}

# With NumPy 2's headers; the builds with -Werror have Debian's NumPy 1.
tidy_python() {
  local headers
  headers=$(python_tool python -c 'import numpy, sysconfig
print(numpy.get_include(), sysconfig.get_path("include"), sep="\n")') || return
  mapfile -t headers <<<"$headers"
  sources "$NEEDS_PYTHON" | tidy mpich "${headers[@]/#/-isystem}"
}

# Each assertion of a test, and each checked call of a tool or an example, doubles the paths to
# explore. So the analyser gets a smaller budget outside the library.
SHORT_ANALYSIS=(-Xclang -analyzer-config -Xclang max-nodes=30000)

tidy_programs() {
  ordinary_c | grep -vE "$LIBRARY" | tidy mpich -fopenmp "${SHORT_ANALYSIS[@]}"
}

# The tests instantiate every template of the headers. One of them is meant not to compile.
# The analyser would spend most of its time inside the standard library.
tidy_cxx() {
  sources '\.cpp$' | grep -vxF tests/bindings/cxx/refused.cpp |
    tidy mpich -std=c++17 -DMPICH_SKIP_MPICXX -Xclang -analyzer-config -Xclang mode=shallow
}

tidy_cuda() {
  toolkit >/dev/null || { echo "there is no CUDA toolkit" && return "$SKIPPED"; }
  sources "$NEEDS_CUDA" | tidy mpich -isystem "$(toolkit)/include" "${SHORT_ANALYSIS[@]}"
}

# PETSc would bring some hundred packages more, so it is used only where it is already installed.
# Debian's PETSc compiles only with Open MPI.
tidy_petsc() {
  pkg-config --exists PETSc || { echo "libpetsc-real-dev is not installed" && return "$SKIPPED"; }
  sources "$NEEDS_PETSC" | tidy 'PETSc ompi-c'
}

# <shmem.h> comes with Open MPI.
tidy_shmem() {
  sources "$NEEDS_SHMEM" | tidy ompi-c
}
