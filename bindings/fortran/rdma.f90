! The Fortran 2018 interface of librdma. Each call means what the C call of the same name means;
! doc/fortran.md gives the differences.
!
! No procedure here takes an array that is communicated: those calls go straight to C, because
! passing an array on can copy it. Each has an interface body of its own, because with one from
! "procedure(name)", gfortran 12 passes descriptors only in a program's first call.
module rdma
  use, intrinsic :: iso_c_binding
  implicit none (type, external)
  private

  public :: rdma_init, rdma_transport_name, rdma_version, rdma_strerror, rdma_last_error, &
    rdma_inbox, rdma_fence_test, rdma_fence_peers, rdma_grid, rdma_grid_from_cart, &
    rdma_halo_create, rdma_halo_create_faces, rdma_halo_test, rdma_halo_test_face, &
    rdma_device_init, rdma_device_name, rdma_event_query, rdma_set_region_name, &
    rdma_halo_set_name, rdma_fence_peers_begin

  ! As the MPI standard declares it, which makes it the same type as mpi_f08's. So this module also
  ! serves a compiler for which MPI has no modules.
  type, bind(C) :: MPI_Comm
    integer(c_int) :: MPI_VAL
  end type

  include "types.fi"
  include "core.fi"
  include "irregular.fi"
  include "collective.fi"
  include "halo.fi"
  include "device.fi"
  include "private.fi"

  interface rdma_init
    module procedure init_world, init_integer, init_f08
  end interface

  interface rdma_grid_from_cart
    module procedure cart_integer, cart_f08
  end interface

  interface rdma_device_init
    module procedure device_init_integer, device_init_f08
  end interface

  interface rdma_halo_create
    module procedure create_one, create_many
  end interface

contains

  subroutine init_world(ctx, status)
    type(rdma_t), intent(out) :: ctx
    integer, intent(out), optional :: status
    call c_init(ctx=ctx, status=status)
  end subroutine

  subroutine init_integer(comm, ctx, status)
    integer, intent(in) :: comm
    type(rdma_t), intent(out) :: ctx
    integer, intent(out), optional :: status
    call c_init(comm, ctx, status)
  end subroutine

  subroutine init_f08(comm, ctx, status)
    type(MPI_Comm), intent(in) :: comm
    type(rdma_t), intent(out) :: ctx
    integer, intent(out), optional :: status
    call init_integer(comm%MPI_VAL, ctx, status)
  end subroutine

  function rdma_transport_name(ctx, pid) result(name)
    type(rdma_t), intent(in) :: ctx
    integer, intent(in) :: pid
    character(:), allocatable :: name
    call text(c_transport_name(ctx%handle, pid), name)
  end function

  function rdma_version() result(version)
    character(:), allocatable :: version
    call text(c_version(), version)
  end function

  function rdma_strerror(status) result(description)
    integer, intent(in) :: status
    character(:), allocatable :: description
    call text(c_strerror(status), description)
  end function

  function rdma_last_error(ctx) result(message)
    type(rdma_t), intent(in), optional :: ctx
    character(:), allocatable :: message
    type(c_ptr) :: handle
    handle = c_null_ptr
    if (present(ctx)) handle = ctx%handle
    call text(c_last_error(handle), message)
  end function

  subroutine rdma_set_region_name(ctx, slot, name, status)
    type(rdma_t), intent(in) :: ctx
    type(rdma_slot_t), intent(in) :: slot
    character(*), intent(in) :: name
    integer, intent(out), optional :: status
    call c_set_region_name(ctx, slot, trim(name)//c_null_char, status)
  end subroutine

  subroutine rdma_inbox(ctx, messages, status)
    type(rdma_t), intent(in) :: ctx
    type(rdma_message_t), pointer, intent(out) :: messages(:)
    integer, intent(out), optional :: status
    type(rdma_message_t), target, save :: none(1)
    type(c_ptr) :: list
    integer(c_size_t) :: count
    call c_inbox(ctx, list, count, status)
    if (count == 0) list = c_loc(none)
    call c_f_pointer(list, messages, [count])
  end subroutine

  subroutine rdma_fence_test(ctx, ready, status)
    type(rdma_t), intent(in) :: ctx
    logical, intent(out) :: ready
    integer, intent(out), optional :: status
    integer :: flag
    call c_fence_test(ctx, flag, status)
    ready = flag /= 0
  end subroutine

  subroutine rdma_fence_peers(ctx, pids, status)
    type(rdma_t), intent(in) :: ctx
    integer, intent(in) :: pids(:)
    integer, intent(out), optional :: status
    call c_fence_peers(ctx, pids, size(pids), status)
  end subroutine

  subroutine rdma_fence_peers_begin(ctx, pids, status)
    type(rdma_t), intent(in) :: ctx
    integer, intent(in) :: pids(:)
    integer, intent(out), optional :: status
    call c_fence_peers_begin(ctx, pids, size(pids), status)
  end subroutine

  ! A grid of size(procs) dimensions, of which none is periodic by default.
  pure type(rdma_grid_t) function rdma_grid(procs, periodic) result(grid)
    integer, intent(in) :: procs(:)
    logical, intent(in), optional :: periodic(:)
    integer :: n
    grid%ndims = size(procs)
    n = min(size(procs), RDMA_MAX_DIMS)
    grid%procs(:n) = procs(:n)
    if (.not. present(periodic)) return
    if (size(periodic) /= size(procs)) error stop "rdma_grid: periodic and procs differ in size"
    grid%periodic(:n) = merge(1, 0, periodic(:n))
  end function

  subroutine cart_integer(ctx, cart, grid, status)
    type(rdma_t), intent(in) :: ctx
    integer, intent(in) :: cart
    type(rdma_grid_t), intent(out) :: grid
    integer, intent(out), optional :: status
    call c_grid_from_cart(ctx, cart, grid, status)
  end subroutine

  subroutine cart_f08(ctx, cart, grid, status)
    type(rdma_t), intent(in) :: ctx
    type(MPI_Comm), intent(in) :: cart
    type(rdma_grid_t), intent(out) :: grid
    integer, intent(out), optional :: status
    call c_grid_from_cart(ctx, cart%MPI_VAL, grid, status)
  end subroutine

  subroutine create_one(ctx, grid, fields, halo, flags, status)
    type(rdma_t), intent(in) :: ctx
    type(rdma_grid_t), intent(in) :: grid
    type(rdma_field_t), intent(in) :: fields
    type(rdma_halo_t), intent(out) :: halo
    integer, intent(in), optional :: flags
    integer, intent(out), optional :: status
    call c_halo_create(ctx, grid, 1, [fields], halo, flags, status)
  end subroutine

  subroutine create_many(ctx, grid, fields, halo, flags, status)
    type(rdma_t), intent(in) :: ctx
    type(rdma_grid_t), intent(in) :: grid
    type(rdma_field_t), intent(in) :: fields(:)
    type(rdma_halo_t), intent(out) :: halo
    integer, intent(in), optional :: flags
    integer, intent(out), optional :: status
    call c_halo_create(ctx, grid, size(fields), fields, halo, flags, status)
  end subroutine

  subroutine rdma_halo_create_faces(ctx, faces, halo, flags, status)
    type(rdma_t), intent(in) :: ctx
    type(rdma_face_t), intent(in) :: faces(:)
    type(rdma_halo_t), intent(out) :: halo
    integer, intent(in), optional :: flags
    integer, intent(out), optional :: status
    call c_halo_create_faces(ctx, size(faces), faces, halo, flags, status)
  end subroutine

  subroutine rdma_halo_set_name(halo, name, status)
    type(rdma_halo_t), intent(in) :: halo
    character(*), intent(in) :: name
    integer, intent(out), optional :: status
    call c_halo_set_name(halo, trim(name)//c_null_char, status)
  end subroutine

  subroutine rdma_halo_test(halo, ready, status)
    type(rdma_halo_t), intent(in) :: halo
    logical, intent(out) :: ready
    integer, intent(out), optional :: status
    integer :: flag
    call c_halo_test(halo, flag, status)
    ready = flag /= 0
  end subroutine

  subroutine rdma_halo_test_face(halo, face, arrived, status)
    type(rdma_halo_t), intent(in) :: halo
    integer, intent(in) :: face
    logical, intent(out) :: arrived
    integer, intent(out), optional :: status
    integer :: flag
    call c_halo_test_face(halo, face, flag, status)
    arrived = flag /= 0
  end subroutine

  subroutine device_init_integer(comm, status)
    integer, intent(in) :: comm
    integer, intent(out), optional :: status
    call c_device_init(comm, status)
  end subroutine

  subroutine device_init_f08(comm, status)
    type(MPI_Comm), intent(in) :: comm
    integer, intent(out), optional :: status
    call c_device_init(comm%MPI_VAL, status)
  end subroutine

  subroutine rdma_device_name(index, name, status)
    integer, intent(in) :: index
    character(*), intent(out) :: name
    integer, intent(out), optional :: status
    character(len(name) + 1, kind=c_char) :: buffer
    buffer = c_null_char
    call c_device_name(index, buffer, len(buffer, c_size_t), status)
    name = buffer(:scan(buffer, c_null_char) - 1)
  end subroutine

  subroutine rdma_event_query(event, done, status)
    type(rdma_event_t), intent(in) :: event
    logical, intent(out) :: done
    integer, intent(out), optional :: status
    integer :: flag
    call c_event_query(event, flag, status)
    done = flag /= 0
  end subroutine

  subroutine text(string, copy)
    type(c_ptr), intent(in) :: string
    character(:), allocatable, intent(out) :: copy
    character(kind=c_char), pointer :: letters(:)
    copy = ""
    if (.not. c_associated(string)) return
    call c_f_pointer(string, letters, [c_strlen(string)])
    copy = transfer(letters, repeat(" ", size(letters)))
  end subroutine

  subroutine error_stop() bind(C, name="rdmai_f_error_stop")
    error stop 1
  end subroutine
end module
