! Sources that are gone, or changed, before the fence.
module sources
  use checks
  implicit none
  private
  public :: test_sources

contains

  subroutine test_sources()
    call test_temporaries(9)
    call test_temporaries(40000)
    call passed("temporaries are captured")
    call test_registered()
    call test_discard()
  end subroutine

  ! Given a section with gaps, src is a copy that ends at the return.
  subroutine put_explicit(n, src, dst)
    integer, intent(in) :: n
    real(dp), intent(in) :: src(n)
    real(dp), target, asynchronous :: dst(:)
    call rdma_put(ctx, src, right, dst)
  end subroutine

  ! Each temporary is likely to take the place of the one before.
  subroutine test_temporaries(n)
    integer, intent(in) :: n
    integer(c_size_t), parameter :: word = 8
    real(dp), allocatable, target, asynchronous :: a(:, :), x(:), wide(:, :), model(:)
    type(rdma_slot_t) :: slot
    integer(c_size_t) :: column
    integer :: i
    allocate (a(n, 11), source=0.0_dp)
    column = word * n
    x = series(me, n)
    wide = reshape([(4 * x(i), 0.0_dp, i = 1, n)], [2, n])
    call rdma_register_global(ctx, a, slot)
    call rdma_put(ctx, series(me, n), right, a(:, 1))
    call rdma_put(ctx, 2 * x, right, a(:, 2))
    call rdma_put_at(ctx, 3 * [x([(i, i = 1, n)])], right, slot, 2 * column)
    call put_explicit(n, wide(1, :), a(:, 4))
    call rdma_accumulate(ctx, 5 * x, right, a(:, 5), RDMA_OP_SUM)
    call rdma_accumulate_at(ctx, 6 * x, right, slot, 5 * column, RDMA_OP_MAX)
    call rdma_put(ctx, [7 * x, 9 * x], right, a(:, 7:9:2))
    call rdma_put_strided(ctx, 8 * x, right, a(1, 8), column, rdma_dim_t(1, 0, 0))
    call rdma_put_strided_at(ctx, x, right, slot, 9 * column, column, rdma_dim_t(2, 0, column))
    x = -1
    wide = -1
    call rdma_fence(ctx)
    model = series(left, n)
    do i = 1, 11
      call expect(all(a(:, i) == merge(i, 1, i < 10) * model), "column "//achar(64 + i))
    end do
    call rdma_deregister(ctx, slot)
  end subroutine

  ! The library knows that a queued transfer still needs a source that was not copied.
  subroutine test_registered()
    real(dp), allocatable, target, asynchronous :: a(:), x(:)
    type(rdma_slot_t) :: slot, local
    integer :: form
    allocate (a(40000), x(40000), source=1.0_dp)
    call rdma_register_global(ctx, a, slot)
    call rdma_register_local(ctx, x, local)
    do form = 1, 3
      if (form == 1) call rdma_put(ctx, x, right, a)
      if (form == 2) call rdma_put(ctx, x(::2), right, a)
      if (form == 3) call rdma_accumulate(ctx, x, right, a, RDMA_OP_SUM)
      call rdma_deregister(ctx, local, status)
      call refused(RDMA_ERR_BUSY, "uses the bytes")
      call rdma_fence(ctx)
    end do
    call rdma_deregister(ctx, local)
    call rdma_deregister(ctx, slot)
    call passed("a registered source is not copied")
  end subroutine

  subroutine test_discard()
    real(dp), target, asynchronous :: a(100)
    type(rdma_slot_t) :: slot
    a = 0
    call rdma_register_global(ctx, a, slot)
    call rdma_accumulate(ctx, series(me, 100), right, a, RDMA_OP_SUM)
    call rdma_discard(ctx)
    call rdma_fence_begin(ctx)
    call rdma_accumulate(ctx, series(me, 100), right, a, RDMA_OP_SUM, status)
    call refused(RDMA_ERR_BUSY, "rdma_accumulate")
    call rdma_discard(ctx, status)
    call refused(RDMA_ERR_BUSY, "rdma_discard")
    call rdma_fence_end(ctx)
    call expect(all(a == 0), "a discarded transfer")
    call rdma_deregister(ctx, slot)
    call passed("discard")
  end subroutine
end module
