# RDMA_WITH_CHECK
# Looks for the Check test framework. Sets CHECK_CFLAGS, CHECK_LIBS and the conditional HAVE_CHECK.
# pkg-config is called directly, so that autoreconf works where its macros are not installed.
AC_DEFUN([RDMA_WITH_CHECK], [
  AC_ARG_WITH([check],
    [AS_HELP_STRING([--without-check], [skip the test suites that need Check])],
    [], [with_check=auto])
  AC_ARG_VAR([PKG_CONFIG], [the pkg-config program])
  AC_ARG_VAR([CHECK_CFLAGS], [compiler flags for Check, in place of pkg-config's])
  AC_ARG_VAR([CHECK_LIBS], [linker flags for Check, in place of pkg-config's])
  AC_CHECK_PROGS([PKG_CONFIG], [pkg-config pkgconf], [false])

  AC_MSG_CHECKING([for Check])
  AS_IF([test "$with_check" = no], [rdma_have_check=no],
    [test -n "$CHECK_LIBS"], [rdma_have_check=yes],
    [$PKG_CONFIG --exists 'check >= 0.13' 2>&AS_MESSAGE_LOG_FD], [
      rdma_have_check=yes
      CHECK_CFLAGS=`$PKG_CONFIG --cflags check`
      CHECK_LIBS=`$PKG_CONFIG --libs check`
    ], [rdma_have_check=no])
  AC_MSG_RESULT([$rdma_have_check])

  AS_CASE([$rdma_have_check,$with_check],
    [yes,*], [rdma_check_summary=yes],
    [no,yes], [AC_MSG_ERROR([Check 0.13 or later was not found; install it, or set CHECK_LIBS])],
    [no,no], [rdma_check_summary="skipped (--without-check)"],
    [rdma_check_summary="skipped (Check 0.13 or later was not found)"])
  AM_CONDITIONAL([HAVE_CHECK], [test $rdma_have_check = yes])
])
