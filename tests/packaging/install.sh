#!/usr/bin/env bash
# Installs the library in a temporary directory, uses it as applications would, and prints TAP.
# As that is not the prefix, all is also tried away from where it was meant to be.
# With TEST_QUICK=1, only one program is built. "make installcheck" and TEST_SOAK=1 add a CMake
# project for each single language.
# shellcheck source-path=SCRIPTDIR
set -uo pipefail
source "$(dirname "$0")/common.sh"
DESTDIR=$work/stage
source "$(dirname "$0")/users.sh"

installs() {
  stage
  diff <(cd "$top_srcdir/include" && find . -name '*.h' -o -name '*.hpp' | sort) \
    <(cd "$includedir" && find . -type f ! -name 'rdma*.mod' | sort)
}

describes_itself() {
  need_program "$pkg_config" pkg-config
  local file header
  diff <(query --variable=mpicc rdma) <(echo "$MPICC")
  diff <(query --variable=mpiexec rdma) <(echo "${MPIEXEC:-}")
  header=$(printf '#include <rdma.h>\nRDMA_VERSION_MAJOR.RDMA_VERSION_MINOR.RDMA_VERSION_PATCH\n' |
    mpi C -I"$includedir" -E -P -x c - | tail -n 1 | tr -d ' ')
  for file in "$libdir"/pkgconfig/*.pc; do
    diff <(query --modversion "$(basename "$file" .pc)") <(echo "$header")
  done
}

# Environment modules set CPATH, and pkg-config takes its directories for known ones.
names_the_module() {
  need_program "$pkg_config" pkg-config
  need_language Fortran
  local flags
  read -ra flags < <(CPATH=$fmoddir query --cflags rdma-fortran)
  cd "$work" || exit
  printf 'use rdma\nend\n' >module.f90
  mpi Fortran "${flags[@]}" -c module.f90
}

# The prefix may itself lie in the build tree.
has_no_build_paths() {
  finds_nothing find "$DESTDIR" \( -name '*.pc' -o -name '*.cmake' -o -name '*.3' -o -name 'bsp[cr]*' \) \
    -exec sed -n \
    "s|${configured[prefix]}||g; \\|$top_builddir|p; \\|$top_srcdir/include|p; /@[A-Za-z_]\\+@/p" {} +
}

stays_loaded() {
  need_linkage shared
  [[ ${configured[LIB_LDFLAGS]} == *nodelete* ]] || skip "the linker has no -z nodelete"
  grep NODELETE <(readelf -d "$libdir/librdma.so")
}

archives_are_prefixed() {
  need_linkage static
  # AddressSanitizer adds a marker named after each global variable. NVTX's header defines weak
  # symbols, which all its users in one program are meant to share.
  nm -g --defined-only "$libdir"/librdma*.a |
    sed -E '/ [VW] (nvtx|InitializeInjectionNvtx)/d' |
    awk 'NF == 3 { sub(/^__odr_asan[._](gen_)?/, "", $3); print $3 }' >"$work/globals"
  grep -qx rdma_init "$work/globals"
  finds_nothing sed -E '/^_*(rdmai?|bsp)_/d' "$work/globals"
}

avoids_librdmacm() {
  {
    grep -rhoE '\<(rdma|RDMA)_\w+' "$includedir"
    nm -g --defined-only "$libdir"/librdma*.{a,so} 2>/dev/null | grep -oE '\<rdma_\w+' || true
  } | sort -u >"$work/ours"
  sort -u "$top_srcdir/tests/packaging/rdmacm-names.txt" >"$work/theirs"
  grep -qx rdma_init "$work/ours"
  grep -qx rdma_connect "$work/theirs"
  finds_nothing comm -12 "$work/ours" "$work/theirs"
  [[ ! -e $includedir/rdma ]] || fail "the include directory rdma/ is librdmacm's"
}

has_manual() {
  [[ -n ${configured[DOXYGEN]} ]] || skip "configured without --enable-manual"
  local pages=$DESTDIR${configured[mandir]} name
  ls "$DESTDIR${configured[htmldir]}/html/index.html"
  finds_nothing find "$pages" -type f ! -iname 'rdma*' ! -iname 'bsp*'
  for name in $(grep -hoE '^\w+_API [^(]*\(' "$includedir"/*.h | grep -oE '\w+\($' | tr -d '('); do
    grep -qw "$name" "$pages/$(sed -n 's/^\.so //p' "$pages/man3/$name.3")"
  done
  grep 'Ends the superstep' "$pages/$(sed -n 's/^\.so //p' "$pages/man3/rdma_fence.3")"
}

cmake_judges_requests() {
  need_program cmake
  local request
  for request in 0.999 1.0 '0.0.1;EXACT'; do
    ends_with 1 'requested version' configure_project requests C -DREQUEST="$request"
  done
  ends_with 1 "The component 'fortran' is not available" \
    configure_project requests C -DREQUEST='COMPONENTS;fortran'
  ends_with 1 'Enable C, CXX or Fortran' configure_project no-language NONE
}

uninstalls() {
  [[ -e $includedir/rdma.h ]] || fail "nothing was installed"
  in_build DESTDIR="$DESTDIR" uninstall
  finds_nothing find "$DESTDIR" ! -type d
}

check "make install gives the public headers and no others" installs
check "the pkg-config files record the MPI and the header's version" describes_itself
check "pkg-config names the module's directory, also one that C searches anyway" names_the_module
check "no installed description names the build tree" has_no_build_paths
check "the shared library cannot be unloaded before its exit handler" stays_loaded
check "the static libraries' global symbols have our prefixes" archives_are_prefixed
check "no public name is one of librdmacm's" avoids_librdmacm
check "every function has a man page, and there are no stray ones" has_manual
if [[ ${TEST_QUICK:-} == 1 ]]; then
  check "pkg-config: a C program runs" with_pkg_config C "${linkages[0]}"
else
  check_users
  [[ -z ${TEST_SOAK:-} ]] || check_cmake_users
  check "CMake: a project of all languages runs" with_cmake C CXX Fortran
  check "CMake: a version, component or language that is lacking is refused" cmake_judges_requests
fi
check "make uninstall leaves no file" uninstalls
finish
