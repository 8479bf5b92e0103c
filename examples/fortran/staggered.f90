! A standing sound wave on a staggered 3D grid: pressure at the centres of the cells, and each
! component of velocity on the faces across it. x and y are periodic, and z lies between walls.
!
! Face i is the high face of cell i. So pressure needs ghosts on its high sides only, and each
! velocity on the low side of its own direction only: the four arrays have four shapes.
program staggered
  use, intrinsic :: iso_fortran_env, only: dp => real64
  use mpi_f08
  use rdma
  implicit none

  integer, parameter :: cells(3) = [24, 20, 17], steps = 50
  real(dp), parameter :: pi = acos(-1.0_dp), dt = 0.5_dp
  real(dp), parameter :: wavenumber(3) = [2, 2, 1] * pi / cells

  real(dp), dimension(:, :, :), allocatable, target, asynchronous :: p, u, v, w
  real(dp), allocatable :: start(:, :, :)
  type(rdma_t) :: ctx
  type(rdma_grid_t) :: grid
  type(rdma_halo_t) :: pressure, velocity
  integer :: first(3), n(3), nx, ny, nz, moving, step, i, j, k
  real(dp) :: angle, own_error
  real(dp), target, asynchronous :: error

  call MPI_Init()
  call rdma_init(MPI_COMM_WORLD, ctx)
  grid = rdma_grid([0, 0, 0], periodic=[.true., .true., .false.])
  call rdma_grid_choose(ctx, grid, cells)
  call rdma_grid_block(ctx, grid, rdma_pid(ctx), cells, first, n)
  nx = n(1)
  ny = n(2)
  nz = n(3)

  ! The faces on the walls stay at rest: the low one is a ghost that nobody owns.
  moving = min(nz, cells(3) - first(3))
  allocate (p(nx + 1, ny + 1, nz + 1), u(0:nx, ny, nz), v(nx, 0:ny, nz), w(nx, ny, 0:nz), &
            start(nx, ny, nz), source=0.0_dp)
  call rdma_halo_create(ctx, grid, rdma_field(p, lo=0, hi=1), pressure, RDMA_HALO_STAR)
  call rdma_halo_create(ctx, grid, [rdma_field(u, lo=[1, 0, 0], hi=0), &
                                    rdma_field(v, lo=[0, 1, 0], hi=0), &
                                    rdma_field(w, lo=[0, 0, 1], hi=0)], velocity, RDMA_HALO_STAR)

  do concurrent (i = 1:nx, j = 1:ny, k = 1:nz)
    start(i, j, k) = product(cos(wavenumber * (first + [i, j, k] - 1.5_dp)))
  end do
  p(:nx, :ny, :nz) = start

  do step = 1, steps
    call rdma_halo_exchange(pressure, p)
    u(1:, :, :) = u(1:, :, :) - dt * (p(2:, :ny, :nz) - p(:nx, :ny, :nz))
    v(:, 1:, :) = v(:, 1:, :) - dt * (p(:nx, 2:, :nz) - p(:nx, :ny, :nz))
    w(:, :, 1:moving) = w(:, :, 1:moving) - dt * (p(:nx, :ny, 2:moving + 1) - p(:nx, :ny, :moving))

    call rdma_halo_exchange(velocity, u, v, w)
    p(:nx, :ny, :nz) = p(:nx, :ny, :nz) - dt * (u(1:, :, :) - u(:nx - 1, :, :) &
                                                + v(:, 1:, :) - v(:, :ny - 1, :) &
                                                + w(:, :, 1:) - w(:, :, :nz - 1))
  end do

  ! The scheme turns this mode by a known angle in each step.
  angle = 2 * asin(dt * norm2(sin(wavenumber / 2)))
  own_error = sum(abs(p(:nx, :ny, :nz) - start * cos((steps + 0.5_dp) * angle) / cos(angle / 2)))
  call rdma_allreduce(ctx, own_error, error, RDMA_OP_SUM)
  call rdma_fence(ctx)
  if (.not. error < 1e-9_dp) error stop "the wave is wrong"
  if (rdma_pid(ctx) == 0) &
    print "(a, i0, a, es8.1, a)", "processes: ", rdma_nprocs(ctx), ", error:", error, ", correct"

  call rdma_finalize(ctx)
  call MPI_Finalize()
  deallocate (p, u, v, w, start)
end program
