#!/usr/bin/env bash
# Compares the libraries and headers with abi.txt, the list of what built programs rely on.
#
#   abi.sh           prints TAP
#   abi.sh update    adds what is new to the list; with BREAK=yes, also drops what is gone
# shellcheck source-path=SCRIPTDIR
set -uo pipefail
source "$(dirname "$0")/common.sh"
list=$top_srcdir/tests/packaging/abi.txt

# Goes by the declarations, not by RDMA_API, so as to notice a function that lacks the mark.
compile_probe() {
  local compile=(mpi C -std=c11 -I"$top_srcdir/include")
  printf '#include "%s"\n' "$top_srcdir"/include/*.h >"$work/headers.c"
  "${compile[@]}" -E -dM "$work/headers.c" >"$work/macros"
  {
    cat "$work/headers.c"
    "${compile[@]}" -E -P "$work/headers.c" | grep -oE '\<(rdma|bsp)_\w+\(' | sort -u |
      sed -E 's/(.*)\(/__typeof__(\1) *abi_\1 = \1;/'
  } >"$work/probe.c"
  "${compile[@]}" -c -g -gdwarf-4 -fno-eliminate-unused-debug-types -o "$work/probe.o" \
    "$work/probe.c"
}

exports() {
  local library file
  for library in $(libraries); do
    file=$(find "$top_builddir/lib" -name "$library.so")
    readelf -d "$file" | sed -n "s/.*(SONAME).*\[\(.*\)\]/library $library \1/p"
    nm -D --defined-only --with-symbol-versions "$file" |
      awk -v library="$library" '$2 != "A" { print "symbol", library, $3 }'
  done
}

# One more optional argument leaves a procedure's symbol as it was, and still breaks its callers.
fortran_interface() {
  has_language Fortran || return 0
  awk -f "$top_srcdir/tests/packaging/abi-fortran.awk" "$top_srcdir"/bindings/fortran/*.{f90,fi}
}

# Another Fortran compiler gives other names, so that library counts only with the list's own.
comparable() {
  if has_language Fortran && grep -q 'GNU Fortran' <(mpi Fortran --version); then
    cat
  else
    sed '/^[a-z]* librdma_fortran /d'
  fi
}

# Leaves what is there now in $work/now, and how it differs in $work/gone and $work/new.
survey() {
  need_linkage shared
  [[ $(getconf LONG_BIT) == 64 ]] || skip "the list is for 64-bit systems"
  [[ ! -e $work/new ]] || return 0
  compile_probe
  {
    exports
    fortran_interface
    readelf --debug-dump=info "$work/probe.o" | awk -f "$top_srcdir/tests/packaging/abi.awk"
    sed -nE '/^#define \w+_(API|VERSION_[A-Z]+|H) /d; s/ +$//
      s/^#define ((RDMA|BSP|rdma|bsp)_)/macro \1/p' "$work/macros"
  } | comparable | sort -u >"$work/now"
  sed '/^#/d' "$list" | comparable | sort >"$work/recorded"
  comm -23 "$work/recorded" "$work/now" >"$work/gone"
  comm -13 "$work/recorded" "$work/now" >"$work/new"
}

exports_the_headers() {
  survey
  nm -u "$work/probe.o" | awk '$2 ~ /^(rdma|bsp)_/ { print $2 }' | sort >"$work/declared"
  awk '$1 == "symbol" && $2 != "librdma_fortran" { print $3 }' "$work/now" >"$work/exported"
  finds_nothing sed '/@@LIBRDMA_/d' "$work/exported"
  diff "$work/declared" <(sed 's/@.*//' "$work/exported" | sort)
}

breaks_nothing() {
  survey
  [[ -s $work/gone ]] || return 0
  sed 's/^/was: /' "$work/gone"
  sed 's/^/now: /' "$work/new"
  fail "This would break programs built against the last release. Undo it; or give the library
a new -version-info, and run: make update-abi BREAK=yes"
}

is_complete() {
  survey
  [[ -s $work/new ]] || return 0
  sed 's/^/new: /; 20q' "$work/new"
  fail "To record all $(wc -l <"$work/new") additions, run: make update-abi"
}

update() {
  survey
  [[ ${BREAK:-} == yes ]] || breaks_nothing
  {
    grep '^#' "$list"
    sed '/^#/d' "$list" | sort | comm -23 - "$work/gone" | sort -m - "$work/new"
  } >"$work/list"
  cp "$work/list" "$list"
  echo "$list: $(wc -l <"$work/new") added, $(wc -l <"$work/gone") dropped"
}

if [[ ${1:-} == update ]]; then
  set -e
  update
else
  check "the shared libraries export exactly the headers' functions, versioned" exports_the_headers
  check "no recorded symbol, prototype, constant or layout has changed" breaks_nothing
  check "every symbol, prototype, constant and layout is recorded" is_complete
  finish
fi
