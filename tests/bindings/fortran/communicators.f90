! The calls that take a communicator, from each of MPI's modules.
program communicators
  use checks
  implicit none

  call start()
  call test_integer_communicator()
  call test_f08_communicator()
  call test_cartesian()
  call test_device_init()
  if (me == 0) print "(a, i0)", "finished on ", nprocs
  call rdma_finalize(ctx)

contains

  subroutine start()
    use mpi_f08, only: MPI_COMM_SELF, MPI_COMM_WORLD
    call rdma_init(MPI_COMM_SELF, ctx, status)
    call refused(RDMA_ERR_ARGUMENT, "MPI is not running", alone=.true.)
    call rdma_init(MPI_COMM_WORLD, ctx)
    call find_neighbours()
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

  subroutine test_cartesian()
    use mpi_f08
    type(MPI_Comm) :: cart
    type(rdma_grid_t) :: grids(2)
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [nprocs, 1], [.true., .false.], .false., cart)
    call rdma_grid_from_cart(ctx, cart%MPI_VAL, grids(1))
    call rdma_grid_from_cart(ctx, cart, grids(2))
    call MPI_Comm_free(cart)
    call expect(all(grids%ndims == 2 .and. grids%procs(1) == nprocs), "the grid's processes")
    call expect(all(grids%periodic(1) == 1 .and. grids%periodic(2) == 0), "its walls")
    call passed("grids from communicators")
  end subroutine

  subroutine test_device_init()
    use mpi_f08
    integer :: count
    call rdma_device_count(count)
    if (count == 0) then
      if (me == 0) print "(a)", "skipped: there is no device"
      return
    end if
    call rdma_device_init(MPI_COMM_WORLD)
    call rdma_device_init(MPI_COMM_WORLD%MPI_VAL)
    call expect(rdma_device_index() == modulo(me, count), "the device of a process")
    call passed("devices by communicator")
  end subroutine
end program
