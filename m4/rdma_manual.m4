# RDMA_ENABLE_MANUAL
# Sets DOXYGEN, which is empty without the manual, DOXYGEN_STRICT and the conditional ENABLE_MANUAL.
AC_DEFUN([RDMA_ENABLE_MANUAL], [
  AC_ARG_ENABLE([manual],
    [AS_HELP_STRING([--enable-manual], [build and install man pages and HTML, with Doxygen])],
    [], [enable_manual=no])
  AS_IF([test "$enable_manual" = yes], [
    AC_CHECK_PROGS([DOXYGEN], [doxygen])
    AS_IF([test -z "$DOXYGEN"], [AC_MSG_ERROR([--enable-manual needs doxygen, which was not found])])
  ], [DOXYGEN=])
  AS_IF([test "$enable_werror" = yes], [DOXYGEN_STRICT=FAIL_ON_WARNINGS], [DOXYGEN_STRICT=NO])
  AC_SUBST([DOXYGEN_STRICT])
  AM_CONDITIONAL([ENABLE_MANUAL], [test "$enable_manual" = yes])
])
