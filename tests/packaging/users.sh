# shellcheck shell=bash disable=SC2154 # common.sh is sourced first
# Builds and runs programs against the tree installed under $DESTDIR, as projects elsewhere would.
bindir=$DESTDIR${configured[bindir]}
libdir=$DESTDIR${configured[libdir]}
includedir=$DESTDIR${configured[includedir]}
fmoddir=$DESTDIR${configured[fmoddir]}
pkg_config=${PKG_CONFIG:-pkg-config}
project=$work/project

cp -R "$top_srcdir/tests/packaging/project" "$project"
chmod u+w "$project"
cp "$top_srcdir"/examples/{ring.c,heat.c,cxx/ring.cpp,fortran/ring.f90} "$project"

declare -A language_of=([C]=C [BSPlib]=C [CXX]=CXX [Fortran]=Fortran)
declare -A source_of=([C]=ring.c [BSPlib]=bsp-ring.c [CXX]=ring.cpp [Fortran]=ring.f90)
declare -A package_of=([C]=rdma [BSPlib]=rdma-bsp [CXX]=rdma [Fortran]=rdma-fortran)

stage() {
  in_build DESTDIR="$DESTDIR" install >"$work/install.log" 2>&1 || fail "$(<"$work/install.log")"
}

need_language() {
  has_language "$1" || skip "configured without $1"
}

query() {
  local moved=()
  [[ -z $DESTDIR ]] || moved=("--define-variable="{libdir="$libdir",includedir="$includedir"}
    --define-variable=fmoddir="$fmoddir")
  PKG_CONFIG_PATH=$libdir/pkgconfig "$pkg_config" "${moved[@]}" "$@"
}

# flags_for PACKAGE LINKAGE: sets flags. MPI stays shared, so only our archives are named.
flags_for() {
  need_program "$pkg_config" pkg-config
  need_linkage "$2"
  local text
  if [[ $2 == static ]]; then
    text=$(query --static --cflags --libs "$1" | sed -E 's/-l(rdma\w*)/-l:lib\1.a/g')
  else
    text=$(query --cflags --libs "$1")
  fi
  read -ra flags <<<"$text"
  [[ -n ${configured[RPATH_LDFLAGS]} ]] || export LD_LIBRARY_PATH=$libdir:${LD_LIBRARY_PATH:-}
}

launch() {
  [[ -n ${MPIEXEC:-} ]] || skip "configure found no MPI launcher"
  "$MPI_RUN" "$MPIEXEC" "$@"
}

# runs_ring PROGRAM LINKAGE
runs_ring() {
  ldd "$1" | sed -n '/librdma[._]/p' >"$work/loaded"
  if [[ $2 == shared ]]; then
    grep -F 'librdma.so.' "$work/loaded"
    ! grep -vF "$libdir/" "$work/loaded" || fail "That is not the installed library."
  else
    finds_nothing cat "$work/loaded"
  fi
  launch 2 "$1" | tee "$work/ring.out"
  grep -qx 'pid 0 of 2 received 1' "$work/ring.out"
}

# with_pkg_config RING LINKAGE
with_pkg_config() {
  local language=${language_of[$1]} standard=()
  need_language "$language"
  flags_for "${package_of[$1]}" "$2"
  [[ $language != CXX ]] || standard=(-std=c++17)
  cd "$project" || exit
  mpi "$language" "${standard[@]}" -o "$1-$2" "${source_of[$1]}" "${flags[@]}"
  runs_ring "./$1-$2" "$2"
}

# Unoptimised, as that leaves the most symbols of the headers in it.
reloads_cxx_plugin() {
  need_language CXX
  flags_for rdma shared
  cd "$project" || exit
  mpi CXX -std=c++17 -shared -fPIC -DPLUGIN=1 -o first.so plugin.cpp "${flags[@]}"
  mpi CXX -std=c++17 -shared -fPIC -DPLUGIN=2 -o second.so plugin.cpp "${flags[@]}"
  mpi CXX -o loader plugin.cpp "${flags[@]}" -ldl
  launch 1 ./loader first.so second.so | tee loader.out
  grep -qx '1 2 were given' loader.out
}

runs_demo() {
  flags_for rdma "${linkages[0]}"
  cd "$project" || exit
  mpi C -o heat heat.c "${flags[@]}" -lm
  launch 4 ./heat 24 20 heat.bmp | tee heat.out
  grep -q correct heat.out
}

tools_start() {
  local tool
  # They look for the library in the prefix.
  [[ -z $DESTDIR && -n ${configured[RPATH_LDFLAGS]} ]] ||
    export LD_LIBRARY_PATH=$libdir:${LD_LIBRARY_PATH:-}
  for tool in ${configured[bin_PROGRAMS]} bspcc bspcxx bsprun; do
    tool=${tool##*/}
    ends_with 0 "$tool" "$MPI_RUN" none alone "$bindir/$tool" --help
  done
}

# bsprun_says LINE ARGUMENT...: mpi-run gives the job its limits, and starts no launcher itself.
bsprun_says() {
  [[ -n ${MPIEXEC:-} ]] || skip "configure found no MPI launcher"
  [[ -n ${configured[RPATH_LDFLAGS]} ]] || export LD_LIBRARY_PATH=$libdir:${LD_LIBRARY_PATH:-}
  "$MPI_RUN" none alone env -u OMPI_MCA_rmaps_base_oversubscribe \
    -u PRTE_MCA_rmaps_default_mapping_policy "$bindir/bsprun" "${@:2}" | tee "$work/bsprun.out"
  grep -qx "$1" "$work/bsprun.out"
}

# As the makefiles of programs for the Oxford toolset do.
with_bspcc() {
  cd "$project" || exit
  "$bindir/bspcc" -O3 -flibrary-level 2 -bspfifo 10000 -fcombine-puts \
    -fcombine-puts-buffer 256K,128M,4K -Werror -c bsp-ring.c
  "$bindir/bspcc" -o 'bsp ring' bsp-ring.o
  bsprun_says 'pid 0 of 3 received 2' -npes 3 'bsp ring'
}

with_bspcc_and_cxx() {
  need_language CXX
  cd "$project" || exit
  { echo '#include <string>' && cat bsp-ring.c && echo 'std::string text(99, 0);'; } >bsp-ring.cc
  "$bindir/bspcc" -c -o bsp-cxx.o bsp-ring.cc
  "$bindir/bspcc" -o bsp-cxx bsp-cxx.o
  bsprun_says 'pid 0 of 2 received 1' -np 2 ./bsp-cxx
  [[ $("$bindir/bspcxx" --show bsp-ring.c) == "${configured[MPICXX]} "* ]]
}

bsprun_reads_options() {
  [[ -n ${MPIEXEC:-} ]] || skip "configure found no MPI launcher"
  local count
  for count in '-n 5' '-np 5' '-npes 5' --nprocs=5 -n5 '-n 05'; do
    # shellcheck disable=SC2086 # one word or two
    ends_with 0 "$MPIEXEC -n 5 true -n 7" "$bindir/bsprun" --show $count true -n 7
  done
  ends_with 0 "$MPIEXEC -n 5 -wdir / true" "$bindir/bsprun" --show -wdir / -npes 5 true
  ends_with 0 RDMA_TRANSPORT=msg "$bindir/bsprun" --show --msg true
  ends_with 2 'needs a number of processes, not 0' "$bindir/bsprun" -n 0 true
  ends_with 2 'needs a number of processes, not true' "$bindir/bsprun" -npes true
  ends_with 2 'name a program' "$bindir/bsprun" -n 2
}

# configure_project DIRECTORY LANGUAGES [OPTION...]: tells CMake nothing of MPI.
configure_project() {
  env -u CC -u CXX -u FC cmake -G 'Unix Makefiles' -S "$project" -B "$work/$1" -DLANGUAGES="$2" \
    -Drdma_DIR="$libdir/cmake/rdma" "${@:3}"
}

# with_cmake LANGUAGE...
with_cmake() {
  local language ring linkage directory=cmake-$number
  need_program cmake
  for language; do
    need_language "$language"
  done
  configure_project "$directory" "$(tr ' ' ';' <<<"$*")" -DREQUEST='0.1;COMPONENTS;bsp' \
    -DLINKAGES="$(tr ' ' ';' <<<"${linkages[*]}")"
  cmake --build "$work/$directory"
  for ring in "${!language_of[@]}"; do
    [[ " $* " == *" ${language_of[$ring]} "* ]] || continue
    for linkage in "${linkages[@]}"; do
      runs_ring "$work/$directory/$ring-$linkage" "$linkage"
    done
  done
}

check_users() {
  local ring linkage
  for ring in C BSPlib CXX Fortran; do
    for linkage in shared static; do
      check "pkg-config: a $ring program runs on the $linkage library" \
        with_pkg_config "$ring" "$linkage"
    done
  done
  check "a C++ plug-in that was closed and rebuilt runs its new code" reloads_cxx_plugin
  check "pkg-config: the demo runs" runs_demo
  check "bspcc builds a C program in two steps, and bsprun starts it" with_bspcc
  check "bspcc knows C++ sources and objects" with_bspcc_and_cxx
  check "bsprun takes the count in each spelling, and leaves the program its own" bsprun_reads_options
  check "the installed tools start" tools_start
}

check_cmake_users() {
  local language
  for language in C CXX Fortran; do
    check "CMake: a project of $language alone finds MPI, and runs shared and static" \
      with_cmake "$language"
  done
}
