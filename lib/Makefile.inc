# Unit tests link this, to reach the symbols that the shared library hides.
noinst_LTLIBRARIES += lib/libinternal.la
lib_libinternal_la_CFLAGS = $(AM_CFLAGS) $(LIB_CFLAGS)
lib_libinternal_la_LIBADD =
lib_libinternal_la_SOURCES = \
	lib/base/buffer.c \
	lib/base/buffer.h \
	lib/base/common.h \
	lib/base/heap.c \
	lib/base/heap.h \
	lib/base/job.c \
	lib/base/job.h \
	lib/base/mpi_identity.h \
	lib/base/numbers.c \
	lib/base/numbers.h \
	lib/base/pids.c \
	lib/base/pids.h \
	lib/base/report.c \
	lib/base/report.h \
	lib/base/settings.c \
	lib/base/settings.h \
	lib/base/sort.c \
	lib/base/sort.h \
	lib/base/wait.c \
	lib/base/wait.h \
	lib/core/address_map.c \
	lib/core/address_map.h \
	lib/core/agree.c \
	lib/core/agree.h \
	lib/core/alloc.c \
	lib/core/apply.c \
	lib/core/batch.c \
	lib/core/batch.h \
	lib/core/channel.c \
	lib/core/channel.h \
	lib/core/context.c \
	lib/core/context.h \
	lib/core/delivery.c \
	lib/core/delivery.h \
	lib/core/device_heap.c \
	lib/core/device_heap.h \
	lib/core/devices.c \
	lib/core/devices.h \
	lib/core/fence.c \
	lib/core/inbox.c \
	lib/core/inbox.h \
	lib/core/lookaside.c \
	lib/core/lookaside.h \
	lib/core/mail.c \
	lib/core/moves.c \
	lib/core/moves.h \
	lib/core/mpi_life.c \
	lib/core/mpi_life.h \
	lib/core/overlap.c \
	lib/core/pattern.c \
	lib/core/pattern.h \
	lib/core/peer_list.c \
	lib/core/peers.c \
	lib/core/peers.h \
	lib/core/plan.c \
	lib/core/plan.h \
	lib/core/ports.h \
	lib/core/ports_receive.c \
	lib/core/ports_send.c \
	lib/core/ports_setup.c \
	lib/core/ports_step.h \
	lib/core/queue.c \
	lib/core/queue.h \
	lib/core/queue_add.c \
	lib/core/register.c \
	lib/core/register.h \
	lib/core/report.c \
	lib/core/request.c \
	lib/core/request.h \
	lib/core/residence.c \
	lib/core/residence.h \
	lib/core/shuttle.c \
	lib/core/shuttle.h \
	lib/core/slots.c \
	lib/core/slots.h \
	lib/core/stage.c \
	lib/core/strided.c \
	lib/core/superstep.c \
	lib/core/superstep.h \
	lib/core/transfer.c \
	lib/core/watch.c \
	lib/core/watch.h \
	lib/transport/arena.c \
	lib/transport/arena.h \
	lib/transport/faults.c \
	lib/transport/faults.h \
	lib/transport/ipc.c \
	lib/transport/ipc.h \
	lib/transport/link.c \
	lib/transport/link.h \
	lib/transport/link_setup.c \
	lib/transport/move.c \
	lib/transport/move.h \
	lib/transport/msg.c \
	lib/transport/msg.h \
	lib/transport/msg_letter.c \
	lib/transport/msg_move.c \
	lib/transport/network.c \
	lib/transport/network.h \
	lib/transport/node.c \
	lib/transport/node.h \
	lib/transport/pool.c \
	lib/transport/pool.h \
	lib/transport/rma.c \
	lib/transport/rma.h \
	lib/transport/round.c \
	lib/transport/segment.c \
	lib/transport/segment.h \
	lib/transport/self.c \
	lib/transport/shm.c \
	lib/transport/shm.h \
	lib/transport/shm_copier.c \
	lib/transport/shm_copier.h \
	lib/transport/shm_letter.c \
	lib/transport/shm_move.c \
	lib/transport/shm_ring.c \
	lib/transport/staging.c \
	lib/transport/staging.h \
	lib/transport/transport.h \
	lib/transport/turn.c \
	lib/transport/turn.h \
	lib/transport/vote.h \
	lib/transport/window.c \
	lib/transport/window.h

include lib/device/Makefile.inc
include lib/diag/Makefile.inc
include lib/halo/Makefile.inc

lib_LTLIBRARIES += lib/librdma.la
lib_librdma_la_SOURCES =
lib_librdma_la_LIBADD = lib/libinternal.la
lib_librdma_la_LDFLAGS = -version-info 0:0:0 -no-undefined $(LIB_LDFLAGS)
EXTRA_lib_librdma_la_DEPENDENCIES = lib/librdma.map
EXTRA_DIST += lib/librdma.map

if HAVE_VERSION_SCRIPT
lib_librdma_la_LDFLAGS += -Wl,--version-script=$(top_srcdir)/lib/librdma.map
endif
