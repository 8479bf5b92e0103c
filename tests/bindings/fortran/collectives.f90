! Collectives and exact sums.
module collectives
  use checks
  implicit none
  private
  public :: test_collectives

contains

  subroutine test_collectives()
    call test_reductions()
    call test_copies(4)
    call test_copies(3000)
    call passed("broadcast and allgather, with sources that are captured")
    call test_exact_sums()
    call test_refusals()
  end subroutine

  subroutine test_reductions()
    real(dp), target, asynchronous :: sums(20, 3), lowest(10)
    integer, target, asynchronous :: highest, before
    logical, target, asynchronous :: all_done, any_done
    complex, target, asynchronous :: z
    real(dp) :: rows(2, 10)
    integer(c_int64_t) :: completed
    sums = me + 1
    rows(2, :) = series(me, 10)
    call rdma_stats_start(ctx)
    call rdma_allreduce(ctx, sums, sums, RDMA_OP_SUM)
    call rdma_allreduce(ctx, me, highest, RDMA_OP_MAX)
    call rdma_allreduce(ctx, me /= 0, all_done, RDMA_OP_AND)
    call rdma_allreduce(ctx, me == 0, any_done, RDMA_OP_OR)
    call rdma_allreduce(ctx, (1.0, 2.0), z, RDMA_OP_SUM)
    call rdma_allreduce(ctx, rows(2, :), lowest, RDMA_OP_MIN)
    call rdma_exscan(ctx, me + 1, before, RDMA_OP_SUM)
    rows = -1
    call rdma_fence(ctx)
    call expect(all(sums == nprocs * (nprocs + 1) / 2), "in place")
    call expect(highest == nprocs - 1 .and. z == nprocs * (1.0, 2.0), "scalars")
    call expect(any_done .and. .not. all_done, "logicals")
    call expect(all(lowest == series(0, 10)), "a section as the source")
    call expect(before == me * (me + 1) / 2, "exscan")
    call rdma_stats_get(ctx, RDMA_STAT_COLLECTIVES, completed)
    call expect(completed == 7, "the counter of collectives")
    call passed("reductions")
  end subroutine

  subroutine test_copies(n)
    integer, intent(in) :: n
    real(dp), allocatable, target, asynchronous :: told(:), gathered(:, :), own(:), firsts(:)
    character(3), target, asynchronous :: word
    type(c_ptr) :: addr
    integer :: root, pid
    root = nprocs - 1
    allocate (told(n), gathered(n, 0:root), firsts(0:root))
    addr = c_loc(firsts)
    own = series(me, n)
    word = repeat(achar(65 + me), 3)
    call rdma_broadcast(ctx, word, word, root)
    call rdma_broadcast(ctx, 2 * own(:merge(n, 0, me == root)), told, root)
    call rdma_allgather(ctx, own(n:1:-1), gathered)
    call rdma_allgather(ctx, own, addr, bytes=8_c_size_t)
    own = -1
    call rdma_fence(ctx)
    call expect(word == repeat(achar(65 + root), 3), "a broadcast in place")
    call expect(all(told == 2 * series(root, n)), "a broadcast of an expression")
    do pid = 0, root
      call expect(all(gathered(n:1:-1, pid) == series(pid, n)), "allgather")
      call expect(firsts(pid) == gathered(n, pid), "allgather with bytes")
    end do
  end subroutine

  subroutine test_exact_sums()
    type(rdma_exact_t) :: sums(2)
    real(dp), target, asynchronous :: totals(2), first
    real(dp) :: terms(2, 3)
    terms = reshape([1e100_dp, 2.0_dp, 1.0_dp, 0.0_dp, -1e100_dp, 2.0_dp], [2, 3])
    call rdma_exact_add(sums(1), terms(1, :))
    call rdma_exact_add(sums(1), 0.5_dp)
    call rdma_exact_dot(sums(2), terms(1, :), terms(2, :) + 1)
    call rdma_exact_add(sums(2), terms)
    call rdma_exact_merge(sums(2), sums(1))
    call rdma_exact_dot(sums(2), terms, terms(1, :), status)
    call refused(RDMA_ERR_RANGE, "rdma_exact_dot: x has 6 elements, but y has 3", alone=.true.)
    call expect(rdma_exact_value(sums(1)) == 1.5_dp, "a local sum")
    call rdma_allreduce_exact(ctx, sums(2:1:-1), totals)
    call rdma_allreduce_exact(ctx, sums(1), first)
    sums = rdma_exact_t()
    call rdma_fence(ctx)
    call expect(all(totals == nprocs * [7.5_dp, 1.5_dp]) .and. first == totals(2), "the totals")
    call expect(rdma_exact_value(sums(1)) == 0, "a sum that was reset")
    call passed("exact sums")
  end subroutine

  subroutine reduce_into_assumed_size(dst)
    real(dp), target, asynchronous :: dst(*)
    call rdma_allreduce(ctx, 1.0_dp, dst, RDMA_OP_SUM, status)
  end subroutine

  subroutine test_refusals()
    real(dp), target, asynchronous :: a(4)
    logical, target, asynchronous :: flag
    type(rdma_exact_t) :: sums(2)
    a = 1
    call rdma_allreduce(ctx, a, a(:3), RDMA_OP_SUM, status)
    call refused(RDMA_ERR_RANGE, "rdma_allreduce: dst has 24 bytes, but the call names 32")
    call rdma_allreduce(ctx, a(:2), a(::2), RDMA_OP_SUM, status)
    call refused(RDMA_ERR_ARGUMENT, "dst is a section that is not contiguous")
    call rdma_allreduce(ctx, 1.0, a, RDMA_OP_SUM, status)
    call refused(RDMA_ERR_ARGUMENT, "different types")
    call reduce_into_assumed_size(a)
    call refused(RDMA_ERR_ARGUMENT, "its size is unknown")
    call rdma_allreduce(ctx, .true., flag, RDMA_OP_SUM, status)
    call refused(RDMA_ERR_ARGUMENT, "RDMA_OP_SUM")
    call rdma_exscan(ctx, .true., flag, RDMA_OP_AND, status)
    call refused(RDMA_ERR_ARGUMENT, "src must be integers")
    call rdma_broadcast(ctx, a(:2), a, me, status=status)
    call refused(RDMA_ERR_RANGE, "src has 16 bytes, but dst has 32")
    call rdma_allgather(ctx, a, a(:3), status=status)
    call refused(RDMA_ERR_RANGE, "rdma_allgather: dst has 24 bytes")
    call rdma_allreduce_exact(ctx, sums, a(1), status)
    call refused(RDMA_ERR_RANGE, "results has 8 bytes")
    if (nprocs > 1) then
      call rdma_allreduce(ctx, a(:me + 1), a, RDMA_OP_SUM)
      call rdma_fence(ctx, status)
      call refused(RDMA_ERR_MISMATCH, "rdma_fence")
      call rdma_discard(ctx)
    end if
    call rdma_fence(ctx)
    call expect(all(a == 1), "refused calls change nothing")
    call passed("refused collectives")
  end subroutine
end module
