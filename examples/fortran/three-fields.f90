! Differentiates three fields along a periodic direction that is split over the processes, in the
! manner of x3d2: the code packs the ends of each field itself, and swaps them with prev and next.
program three_fields
  use, intrinsic :: iso_c_binding, only: c_sizeof, dp => c_double
  use mpi
  use rdma
  implicit none

  ! A field is (lane, cell, group): "cell" runs along the direction, and the others across it.
  integer, parameter :: lanes = 8, cells = 32, groups = 4, depth = 4
  real(dp), parameter :: pi = acos(-1.0_dp)
  real(dp), parameter :: weights(depth) = [4 / 5.0_dp, -1 / 5.0_dp, 4 / 105.0_dp, -1 / 280.0_dp]

  real(dp), dimension(lanes, cells, groups) :: u, v, w
  real(dp), dimension(lanes, depth, groups) :: u_send_s, u_send_e, u_recv_s, u_recv_e, &
    v_send_s, v_send_e, v_recv_s, v_recv_e, w_send_s, w_send_e, w_recv_s, w_recv_e
  type(rdma_t) :: ctx
  type(rdma_halo_t) :: line
  integer :: pid, nprocs, prev, next, ierr
  real(dp) :: h, own_error
  real(dp), target, asynchronous :: error

  call MPI_Init(ierr)
  call rdma_init(MPI_COMM_WORLD, ctx)
  pid = rdma_pid(ctx)
  nprocs = rdma_nprocs(ctx)
  prev = modulo(pid - 1, nprocs) ! MPI_PROC_NULL at a wall
  next = modulo(pid + 1, nprocs)
  h = 2 * pi / (nprocs * cells)
  call rdma_halo_create_line(ctx, prev, next, 3 * c_sizeof(u_send_s), line)

  u = wave(0.0_dp)
  v = wave(1.0_dp)
  w = wave(2.0_dp)
  call copy_ends(u, u_send_s, u_send_e)
  call copy_ends(v, v_send_s, v_send_e)
  call copy_ends(w, w_send_s, w_send_e)

  ! One message to each neighbour, in place of six sends, six receives and a wait.
  call rdma_halo_swap(line, u_send_s, u_send_e, u_recv_s, u_recv_e, &
                      v_send_s, v_send_e, v_recv_s, v_recv_e, &
                      w_send_s, w_send_e, w_recv_s, w_recv_e)

  own_error = max(maxval(abs(derivative(u_recv_s, u, u_recv_e) - wave(pi / 2))), &
                  maxval(abs(derivative(v_recv_s, v, v_recv_e) - wave(pi / 2 + 1))), &
                  maxval(abs(derivative(w_recv_s, w, w_recv_e) - wave(pi / 2 + 2))))
  call rdma_allreduce(ctx, own_error, error, RDMA_OP_MAX)
  call rdma_fence(ctx)
  if (.not. error < 1e-8_dp) error stop "the derivatives are wrong"
  if (pid == 0) print "(a, i0, a, es8.1, a)", "processes: ", nprocs, ", error:", error, ", correct"

  call rdma_finalize(ctx)
  call MPI_Finalize(ierr)

contains

  ! This process's part of a sine, with a further phase for each lane and group.
  function wave(phase) result(f)
    real(dp), intent(in) :: phase
    real(dp) :: f(lanes, cells, groups)
    integer :: i, j, k
    do concurrent (i = 1:lanes, j = 1:cells, k = 1:groups)
      f(i, j, k) = sin((pid * cells + j) * h + phase + 0.1_dp * (i + lanes * k))
    end do
  end function

  subroutine copy_ends(f, send_s, send_e)
    real(dp), intent(in) :: f(:, :, :)
    real(dp), intent(out) :: send_s(:, :, :), send_e(:, :, :)
    send_s = f(:, :depth, :)
    send_e = f(:, cells - depth + 1:, :)
  end subroutine

  ! Central differences of eighth order.
  function derivative(recv_s, f, recv_e) result(df)
    real(dp), intent(in) :: recv_s(:, :, :), f(:, :, :), recv_e(:, :, :)
    real(dp) :: df(lanes, cells, groups), whole(lanes, 1 - depth:cells + depth, groups)
    integer :: n
    whole(:, :0, :) = recv_s
    whole(:, 1:cells, :) = f
    whole(:, cells + 1:, :) = recv_e
    df = 0
    do n = 1, depth
      df = df + weights(n) / h * (whole(:, 1 + n:cells + n, :) - whole(:, 1 - n:cells - n, :))
    end do
  end function
end program
