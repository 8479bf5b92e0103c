# shellcheck shell=bash
# What the packaging tests share: the build's settings, and ways to use it.
: "${top_srcdir:?run this through make}" "${top_builddir:?}" "${MPI_RUN:?}" "${MPICC:?}"
export LC_ALL=C RUN_SECONDS=${RUN_SECONDS:-60}
# The makes that run here are no part of the one that started us.
unset MAKEFLAGS MAKELEVEL

# shellcheck source=tests/support/tap.sh
source "$top_srcdir/tests/support/tap.sh"

in_build() {
  "${MAKE:-make}" -s --no-print-directory -C "$top_builddir" "$@"
}

# configured[NAME] is that variable of the Makefile.
declare -A configured
read_configuration() {
  local name value recipe=''
  for name; do
    recipe+="echo $name '\$(subst ',,\$($name))';"
  done
  while read -r name value; do
    configured[$name]=$value
  done < <(in_build -f Makefile -f - values <<<"values: ; @$recipe")
}
read_configuration prefix bindir libdir includedir fmoddir mandir htmldir MPICC MPICXX MPIFC \
  MPI_VENDOR DOXYGEN RPATH_LDFLAGS LIB_LDFLAGS lib_LTLIBRARIES bin_PROGRAMS

linkages=()
grep -qx build_libtool_libs=yes <("$top_builddir/libtool" --config) && linkages+=(shared)
grep -qx build_old_libs=yes <("$top_builddir/libtool" --config) && linkages+=(static)

need_linkage() {
  [[ " ${linkages[*]} " == *" $1 "* ]] || skip "no $1 library was configured"
}

need_program() {
  command -v "$1" || skip "${2:-$1} is not installed"
}

# The file names of the libraries, without directory and suffix.
libraries() {
  grep -oE 'lib\w+\.la' <<<"${configured[lib_LTLIBRARIES]}" | sed 's/\.la$//'
}

# mpi C|CXX|Fortran ARGS...: compiles with the library's MPI.
declare -A wrapper_of=([C]=MPICC [CXX]=MPICXX [Fortran]=MPIFC)
mpi() {
  local command
  read -ra command <<<"${configured[${wrapper_of[$1]}]}"
  "${command[@]}" "${@:2}"
}

has_language() {
  [[ -n ${configured[${wrapper_of[$1]}]} ]]
}
