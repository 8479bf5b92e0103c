# shellcheck shell=bash disable=SC2154 # .ci/run sources this
# The lint stage. It runs in the background at idle priority, and so fills the time in which other
# stages configure, link, or wait for a launcher.

# Functions that need no build and start no MPI job. One that returns 77 counts as skipped.
LINTS=(check_format check_scripts check_tidy_petsc check_tidy_shmem check_tidy)
# PETSc would bring some hundred packages more, so it is used only where it is already installed.
readonly PETSC_SOURCE=benchmarks/petsc.c
readonly SHMEM_SOURCE=benchmarks/shmem.c
# More flags for clang-tidy, and patterns of the C files that another function checks.
TIDY_FLAGS=()
TIDY_SKIP=("$PETSC_SOURCE" "$SHMEM_SOURCE")
linter=''

sources() {
  find benchmarks bindings include lib tests tools examples -type f -name "$1" -print0 | sort -z
}

check_format() {
  { sources '*.[ch]' && sources '*.[ch]pp'; } | xargs -0 clang-format --dry-run -Werror
}

check_scripts() {
  grep -rlIZE '^#(!.*\<(ba)?sh$| shellcheck shell=)' .ci benchmarks examples tests tools |
    xargs -0 shellcheck --external-sources
}

# tidy PACKAGES [FLAG...]: checks the files named on standard input, with those packages' headers.
tidy() {
  local includes
  read -ra includes <<<"$(pkg-config --cflags-only-I "$1" | sed 's/\(^\| \)-I/ -isystem /g')"
  xargs -0 -P "$(nproc)" -I {} clang-tidy --quiet {} -- -std=c11 -D_GNU_SOURCE -Iinclude -Ilib -Ibindings \
    -Itests -Itools "${includes[@]}" "${TIDY_FLAGS[@]}" "${@:2}" 2>&1 |
    sed '/^[0-9]* warnings\? generated\.$/d'
}

# MPICH's handles are integers; Open MPI's are pointers, which makes sizeof on them look suspicious.
check_tidy() {
  local file pattern
  sources '*.c' | while read -r -d '' file; do
    for pattern in "${TIDY_SKIP[@]}"; do
      # shellcheck disable=SC2053 # it is a pattern
      [[ $file != $pattern ]] || continue 2
    done
    printf '%s\0' "$file"
  done | tidy mpich
}

# Debian's PETSc compiles only with Open MPI.
check_tidy_petsc() {
  pkg-config --exists PETSc || { echo "libpetsc-real-dev is not installed" && return 77; }
  printf '%s\0' "$PETSC_SOURCE" | tidy 'PETSc ompi-c'
}

# <shmem.h> comes with Open MPI.
check_tidy_shmem() {
  printf '%s\0' "$SHMEM_SOURCE" | tidy ompi-c
}

run_lints() {
  local lint
  chrt --idle --pid 0 "$BASHPID" || renice -n 19 -p "$BASHPID"
  for lint in "${LINTS[@]}"; do
    ("$lint") &>"$builds/lint/$lint.log"
    echo $? >"$builds/lint/$lint.status"
    echo "finished at ${SECONDS}s" >>"$builds/lint/$lint.log"
  done
}

stage_lint() {
  rm -rf "$builds/lint"
  mkdir "$builds/lint"
  # A process group of its own lets us end all of it.
  set -m
  run_lints </dev/null &
  linter=$!
  set +m
  trap '[[ -z $linter ]] || kill -- "-$linter"' EXIT
}

finish_lint() {
  [[ -n $linter ]] || return 0
  local lint
  echo "=== waiting for lint (at ${SECONDS}s)"
  wait "$linter"
  linter=''
  for lint in "${LINTS[@]}"; do
    echo "=== $lint"
    cat "$builds/lint/$lint.log"
    case $(<"$builds/lint/$lint.status") in
      0) passed=$((passed + 1)) ;;
      77) skipped=$((skipped + 1)) ;;
      *) note_failure 1 "$lint" ;;
    esac
  done
}
