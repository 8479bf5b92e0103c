! Runs the suites that the argument names: "host", "device", or "stop", which must fail.
module contexts
  use checks
  implicit none

contains

  subroutine count_error(code, message, data) bind(C)
    integer(c_int), value :: code
    type(c_ptr), value :: message, data
    integer, pointer :: seen
    call c_f_pointer(data, seen)
    if (c_associated(message)) seen = code
  end subroutine

  subroutine test_integer_communicator()
    use mpi
    type(rdma_t) :: part
    integer :: comm, ierr
    call MPI_Comm_split(MPI_COMM_WORLD, 0, -me, comm, ierr)
    call rdma_init(comm, part)
    call expect(rdma_pid(part) == nprocs - 1 - me, "the pid in a reversed communicator")
    call rdma_finalize(part)
    call MPI_Comm_free(comm, ierr)
    call rdma_init(MPI_COMM_NULL, part, status)
    call refused(RDMA_ERR_ARGUMENT, "MPI_COMM_NULL", alone=.true.)
    call passed("a communicator of mpi")
  end subroutine

  subroutine test_f08_communicator()
    use mpi_f08
    type(rdma_t) :: part
    type(MPI_Comm) :: comm
    call MPI_Comm_split(MPI_COMM_WORLD, min(me, 1), me, comm)
    call rdma_init(comm, part, status)
    call expect(status == 0 .and. rdma_nprocs(part) == merge(1, nprocs - 1, me == 0), "its size")
    call rdma_finalize(part)
    call MPI_Comm_free(comm)
    call rdma_fence(part, status)
    call refused(RDMA_ERR_ARGUMENT, "the context is NULL", alone=.true.)
    call passed("a communicator of mpi_f08")
  end subroutine

  subroutine test_texts()
    integer, target, asynchronous :: seen
    call expect(rdma_transport_name(ctx, me) == "self", "a transport's name")
    call expect(len(rdma_transport_name(ctx, -1)) == 0, "no transport")
    call expect(verify(rdma_version(), "0123456789.") == 0, "the version's letters")
    call expect(len(rdma_version()) > 4, "its length")
    seen = 0
    call rdma_set_error_handler(ctx, c_funloc(count_error), c_loc(seen))
    call rdma_put(ctx, seen, me, seen, bytes=5_c_size_t, status=status)
    call expect(seen == RDMA_ERR_RANGE, "the handler sees the module's own refusals")
    call rdma_set_error_handler(ctx, c_null_funptr, c_null_ptr)
    call passed("texts and handlers")
  end subroutine

  subroutine test_names_and_statistics()
    integer, target, asynchronous :: x
    character(100) :: padded = "pressure"
    type(rdma_slot_t) :: slot
    integer(c_int64_t) :: supersteps
    call rdma_register_global(ctx, x, slot)
    call rdma_set_region_name(ctx, slot, padded)
    call rdma_put_at(ctx, x, me, slot, 1_c_size_t, status=status)
    call refused(RDMA_ERR_RANGE, "pressure")
    call rdma_stats_start(ctx)
    call rdma_fence(ctx)
    call rdma_stats_get(ctx, RDMA_STAT_SUPERSTEPS, supersteps)
    call expect(supersteps == 1, "a counter")
    call rdma_deregister(ctx, slot)
    call passed("names and statistics")
  end subroutine
end module

program main
  use contexts
  use devices
  use halos
  use transfers
  use mpi_f08, only: MPI_COMM_SELF, MPI_COMM_WORLD
  implicit none
  character(10) :: suite

  call get_command_argument(1, suite)
  call rdma_init(MPI_COMM_SELF, ctx, status)
  call refused(RDMA_ERR_ARGUMENT, "MPI is not running", alone=.true.)
  call rdma_init(MPI_COMM_WORLD, ctx)
  me = rdma_pid(ctx)
  nprocs = rdma_nprocs(ctx)
  left = modulo(me - 1, nprocs)
  right = modulo(me + 1, nprocs)

  select case (suite)
  case ("host")
    call test_integer_communicator()
    call test_f08_communicator()
    call test_texts()
    call test_transfers()
    call test_halos()
    call test_names_and_statistics()
  case ("device")
    call test_devices()
  case ("stop")
    if (me == nprocs - 1) call rdma_send(ctx, me, nprocs)
    call passed("a call that should have stopped the program")
  case default
    error stop "no such suite"
  end select

  if (me == 0) print "(a, i0)", "finished on ", nprocs
  call rdma_finalize(ctx)
  if (suite == "device") call rdma_device_finalize()
end program
