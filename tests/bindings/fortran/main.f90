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
  use cells
  use collectives
  use contexts
  use devices
  use halos
  use irregular
  use shapes
  use sources
  use transfers
  implicit none
  character(10) :: suite

  call get_command_argument(1, suite)
  call rdma_init(ctx)
  call find_neighbours()

  select case (suite)
  case ("host")
    call test_texts()
    call test_transfers()
    call test_shapes()
    call test_sources()
    call test_irregular()
    call test_collectives()
    call test_halos()
    call test_cells()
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
