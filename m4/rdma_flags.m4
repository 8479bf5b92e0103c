# RDMA_ADD_CFLAG(VARIABLE, FLAG, [IF-REFUSED])
# Appends FLAG to the output variable VARIABLE if the compiler takes it without a warning.
AC_DEFUN([RDMA_ADD_CFLAG], [
  AC_MSG_CHECKING([whether the compiler accepts $2])
  rdma_saved_flags=$CFLAGS
  CFLAGS="$CFLAGS -Werror $2"
  AC_COMPILE_IFELSE([AC_LANG_SOURCE([[extern int probe;]])], [rdma_ok=yes], [rdma_ok=no])
  CFLAGS=$rdma_saved_flags
  AC_MSG_RESULT([$rdma_ok])
  AS_IF([test $rdma_ok = yes], [$1="${$1:+$$1 }$2"], [$3])
  AC_SUBST([$1])
])

# RDMA_ADD_LDFLAG(VARIABLE, FLAG, [IF-REFUSED])
# The same for the linker.
AC_DEFUN([RDMA_ADD_LDFLAG], [
  AC_MSG_CHECKING([whether the linker accepts $2])
  rdma_saved_flags=$LDFLAGS
  LDFLAGS="$LDFLAGS $2"
  AC_LINK_IFELSE([AC_LANG_PROGRAM], [rdma_ok=yes], [rdma_ok=no])
  LDFLAGS=$rdma_saved_flags
  AC_MSG_RESULT([$rdma_ok])
  AS_IF([test $rdma_ok = yes], [$1="${$1:+$$1 }$2"], [$3])
  AC_SUBST([$1])
])

# RDMA_CHECK_VERSION_SCRIPT
# Sets the conditional HAVE_VERSION_SCRIPT.
AC_DEFUN([RDMA_CHECK_VERSION_SCRIPT], [
  AC_CACHE_CHECK([whether the linker takes a version script], [rdma_cv_version_script], [
    echo 'PROBE { global: *; };' >conftest.map
    rdma_saved_flags=$LDFLAGS
    LDFLAGS="$LDFLAGS -Wl,--version-script=conftest.map"
    AC_LINK_IFELSE([AC_LANG_PROGRAM], [rdma_cv_version_script=yes], [rdma_cv_version_script=no])
    LDFLAGS=$rdma_saved_flags
    rm -f conftest.map
  ])
  AM_CONDITIONAL([HAVE_VERSION_SCRIPT], [test "$rdma_cv_version_script" = yes])
])
