# RDMA_WITH_PYTHON
# Looks for Python 3.11 with its headers and NumPy's. Sets PYTHON (to nothing if it will not do),
# PYTHON_INCLUDE, NUMPY_INCLUDE, PYTHON_PRELOAD and the conditional HAVE_PYTHON.
AC_DEFUN([RDMA_WITH_PYTHON], [
  AC_BEFORE([LT_INIT], [$0])
  AC_ARG_WITH([python], [AS_HELP_STRING([--without-python], [skip the Python package and its tests])],
    [], [with_python=auto])
  AC_ARG_VAR([PYTHON], [the Python interpreter, with NumPy (default: python3)])
  AS_CASE([$with_python], [yes|no|auto], [],
    [AC_MSG_ERROR([--with-python takes yes, no or auto; name the interpreter with PYTHON=$with_python])])

  AC_MSG_CHECKING([for Python with NumPy])
  rdma_lack=
  AS_IF([test "$with_python" = no], [rdma_lack=--without-python],
    [test "$enable_shared" = no], [rdma_lack="an extension cannot be built with --disable-shared"],
    [rdma_path=`command -v "${PYTHON:=python3}"`], [PYTHON=$rdma_path; _RDMA_ASK_PYTHON],
    [rdma_lack="found no $PYTHON; set PYTHON"])
  AS_IF([test -z "$rdma_lack"], [rdma_python_summary=$PYTHON], [PYTHON= rdma_python_summary="no ($rdma_lack)"])
  AC_MSG_RESULT([${PYTHON:-no}])
  AS_IF([test -z "$PYTHON" && test "$with_python" = yes],
    [AC_MSG_ERROR([cannot build the Python package: $rdma_lack])])

  dnl AddressSanitizer has to be loaded first, and the interpreter is not linked with it.
  AS_IF([test "$enable_sanitizers" = yes], [
    PYTHON_PRELOAD=`$CC -print-file-name=libclang_rt.asan-$host_cpu.so`
    test -f "$PYTHON_PRELOAD" ||
      PYTHON_PRELOAD=`$CC -print-file-name=libasan.so`:`$CC -print-file-name=libubsan.so`
  ])
  AC_SUBST([PYTHON_INCLUDE])
  AC_SUBST([NUMPY_INCLUDE])
  AC_SUBST([PYTHON_PRELOAD])
  AC_CONFIG_FILES([python/run:bindings/python/run.in], [chmod +x python/run])
  AM_CONDITIONAL([HAVE_PYTHON], [test -n "$PYTHON"])
])

# Sets the two include directories, or rdma_lack to what $PYTHON lacks.
AC_DEFUN([_RDMA_ASK_PYTHON], [
  AS_IF([! _RDMA_PYTHON([import sys; sys.exit(sys.hexversion < 0x30b0000)])],
    [rdma_lack="$PYTHON is not Python 3.11 or later"],
    [! _RDMA_PYTHON([import sysconfig, sys; sys.exit(sysconfig.get_config_var("Py_GIL_DISABLED") or 0)])],
    [rdma_lack="$PYTHON is free-threaded, and so lacks the limited API"],
    [PYTHON_INCLUDE=`_RDMA_PYTHON([import sysconfig; print(sysconfig.get_path("include"))])`
     test ! -f "$PYTHON_INCLUDE/Python.h"],
    [rdma_lack="$PYTHON has no Python.h in $PYTHON_INCLUDE; install python3-dev"],
    [! NUMPY_INCLUDE=`_RDMA_PYTHON([import numpy; print(numpy.get_include())])`],
    [rdma_lack="$PYTHON cannot import numpy"])
])

AC_DEFUN([_RDMA_PYTHON], ["$PYTHON" -c '$1' 2>&AS_MESSAGE_LOG_FD])
