! Atomics, indexed transfers and thread queues.
module irregular
  use checks
  implicit none
  private
  public :: test_irregular

  integer, parameter :: long = c_int64_t, nthreads = 3, cells = 50

  ! What one thread works on.
  type :: share
    integer :: index
    type(rdma_t) :: queue
    integer :: status
    integer :: ticket
  end type

  integer, target, asynchronous :: counter, columns(cells, 0:nthreads - 1)

  ! These threads need no compiler flag, as OpenMP's would.
  interface
    integer(c_int) function pthread_create(thread, attributes, start, argument) bind(C)
      import
      integer(c_intptr_t), intent(out) :: thread
      type(c_ptr), value :: attributes, argument
      type(c_funptr), value :: start
    end function

    integer(c_int) function pthread_join(thread, returned) bind(C)
      import
      integer(c_intptr_t), value :: thread
      type(c_ptr), value :: returned
    end function
  end interface

contains

  subroutine test_irregular()
    call test_atomics()
    call test_indices()
    call test_indexed_numbers()
    call test_refusals()
    call test_threads()
  end subroutine

  subroutine test_atomics()
    integer(long), target, asynchronous :: words(4), tickets(2), seen(2), pair(2)
    type(rdma_slot_t) :: slot
    integer(long) :: completed
    words = 0
    call rdma_register_global(ctx, words, slot)
    call rdma_stats_start(ctx)
    call rdma_fetch_op(ctx, 1_long, 0, words(1), tickets(1), RDMA_OP_SUM)
    call rdma_fetch_op_at(ctx, 1_long, 0, slot, 0_c_size_t, tickets(2), RDMA_OP_SUM)
    call rdma_compare_swap(ctx, 0_long, me + 7_long, 0, words(2), seen(1))
    call rdma_compare_swap_at(ctx, 7_long, 7_long, 0, slot, 8_c_size_t, seen(2))
    call rdma_compare_swap(ctx, [0_long, 0_long], [5_long, me + 6_long], right, words(3:), pair)
    call rdma_fence(ctx)
    call expect(all(tickets == 2 * me + [0, 1]), "tickets in order of pid and call")
    call expect(all(seen == [merge(0, 7, me == 0), 7]), "the first claim wins")
    call expect(all(pair == 0) .and. all(words(3:) == [5, left + 6]), "16 bytes")
    call rdma_stats_get(ctx, RDMA_STAT_ATOMICS, completed)
    call expect(completed == 5, "the counter of atomics")
    call rdma_compare_swap(ctx, 5_long, 9_long, right, words(3))
    call rdma_fence(ctx)
    call expect(words(3) == 9, "no old value")
    call rdma_deregister(ctx, slot)
    call passed("atomics")
  end subroutine

  ! An index counts from 1 in array element order, whatever the bounds.
  subroutine test_indices()
    real(dp), target, asynchronous :: a(-1:1, 4), ends(2), triples(3, 2)
    real(dp) :: values(2, 2)
    integer :: lists(2, 2)
    type(rdma_slot_t) :: slot
    a = 0
    values(1, :) = series(me, 2)
    lists = reshape([1, right, 12, right], [2, 2])
    call rdma_register_global(ctx, a, slot)
    call rdma_put_indexed(ctx, values(1, :), a, lists(1, :), pids=lists(2, :))
    call rdma_put_indexed(ctx, [1.0_dp, 2.0_dp, 3.0_dp], slot, 4_long * right + 2, width=3)
    call rdma_put_indexed(ctx, values(1, :0), a, lists(1, :0))
    values = -1
    lists = -1
    call rdma_fence(ctx)
    call expect(all([a(-1, 1), a(1, 4)] == series(left, 2)), "the first and the last index")
    call expect(all(a(:, 2) == [1, 2, 3]) .and. count(a /= 0) == 5, "a cell of 3, by global index")

    call rdma_get_indexed(ctx, a, [12_long * right + 12, 12_long * right + 1], ends)
    call rdma_get_indexed(ctx, slot, [2, 3], triples, [left, right], width=3)
    call rdma_fence(ctx)
    call expect(all(ends(2:1:-1) == series(me, 2)), "a get by global index")
    call expect(all([triples] == [1, 2, 3, 0, 0, 0]), "a get of cells")
    call rdma_deregister(ctx, slot)
    call passed("indices start at 1, and are of either kind")
  end subroutine

  subroutine test_indexed_numbers()
    integer(long), target, asynchronous :: bins(3), old(2)
    type(rdma_slot_t) :: slot
    bins = 0
    call rdma_register_global(ctx, bins, slot)
    call rdma_accumulate_indexed(ctx, 1_long, bins, [1, 1, 3 * nprocs], RDMA_OP_SUM)
    call rdma_fetch_op_indexed(ctx, [1_long, 10_long], bins, [2, 2], old, RDMA_OP_SUM, [0, 0])
    call rdma_fence(ctx)
    call expect(me > 0 .or. all(bins(:2) == [2, 11] * nprocs), "the first bins")
    call expect(bins(3) == merge(nprocs, 0, me == nprocs - 1), "the last bin")
    call expect(all(old == 11 * me + [0, 1]), "the old values")
    call rdma_deregister(ctx, slot)
    call passed("indexed accumulates and atomics")
  end subroutine

  subroutine test_refusals()
    integer(long), target, asynchronous :: a(4), old(4)
    integer, target, asynchronous :: narrow
    type(rdma_slot_t) :: slot
    type(c_ptr) :: addr
    addr = c_loc(old)
    a = 0
    old = 0
    call rdma_register_global(ctx, a, slot)
    call rdma_fetch_op(ctx, 1, right, a(1), old, RDMA_OP_SUM, status)
    call refused(RDMA_ERR_ARGUMENT, "rdma_fetch_op: src and dst have different types")
    call rdma_fetch_op(ctx, 1_long, right, a(1), narrow, RDMA_OP_SUM, status)
    call refused(RDMA_ERR_ARGUMENT, "old have different types")
    call rdma_fetch_op(ctx, old(:2), right, a, old, RDMA_OP_SUM, status)
    call refused(RDMA_ERR_ARGUMENT, "an atomic takes one")
    call rdma_compare_swap(ctx, old(:2), 1_long, right, a, status=status)
    call refused(RDMA_ERR_ARGUMENT, "expected has 16 bytes, but desired has 8")
    call rdma_compare_swap(ctx, old(:2), old(:2), right, a, old(1), status)
    call refused(RDMA_ERR_RANGE, "old has 8 bytes")

    call rdma_accumulate_indexed(ctx, 1_long, a, [1, 0], RDMA_OP_SUM, status=status)
    call refused(RDMA_ERR_RANGE, "rdma_accumulate_indexed: indices(2) is 0, but indices start at 1")
    call rdma_accumulate_indexed(ctx, 1_long, a, [1, 4 * nprocs + 1], RDMA_OP_SUM, status=status)
    call refused(RDMA_ERR_RANGE, "rdma_accumulate_indexed")
    call rdma_accumulate_indexed(ctx, 1, a, [1], RDMA_OP_SUM, status=status)
    call refused(RDMA_ERR_ARGUMENT, "different types")
    call rdma_accumulate_indexed(ctx, 1_long, a, [1.0], RDMA_OP_SUM, status=status)
    call refused(RDMA_ERR_ARGUMENT, "indices must be integers")
    call rdma_accumulate_indexed(ctx, old, a, [1, 2], RDMA_OP_SUM, status=status)
    call refused(RDMA_ERR_RANGE, "src has 4 elements, but there are 2 indices")
    call rdma_put_indexed(ctx, 1_long, a, [1, 2], status=status)
    call refused(RDMA_ERR_RANGE, "not 1 for each of 2 indices")
    call rdma_put_indexed(ctx, 1_long, a, 1, [0, 0], status=status)
    call refused(RDMA_ERR_RANGE, "1 indices and 2 pids")
    call rdma_put_indexed(ctx, 1_long, a, 1, width=0, status=status)
    call refused(RDMA_ERR_ARGUMENT, "width is 0")
    call rdma_put_indexed(ctx, 1_long, a(2:), 1, status=status)
    call refused(RDMA_ERR_ARGUMENT, "dst starts at byte 8")
    call rdma_put_indexed(ctx, 1_long, a(:0), 1, status=status)
    call refused(RDMA_ERR_UNREGISTERED, "pass its slot")
    call rdma_get_indexed(ctx, old, 1, a, status=status)
    call refused(RDMA_ERR_UNREGISTERED, "src is in no global region")
    call rdma_get_indexed(ctx, a, [1, 2], old(1), status=status)
    call refused(RDMA_ERR_RANGE, "dst has 8 bytes")
    call rdma_get_indexed(ctx, a, 1, addr, status=status)
    call refused(RDMA_ERR_ARGUMENT, "c_f_pointer")
    call rdma_fetch_op_indexed(ctx, 1_long, a, [1, 2], old(::2), RDMA_OP_SUM, status=status)
    call refused(RDMA_ERR_ARGUMENT, "old is a section that is not contiguous")
    call rdma_fence(ctx)
    call expect(all(a == 0) .and. all(old == 0), "refused calls change nothing")
    call rdma_deregister(ctx, slot)
    call passed("refused atomics and indexed transfers")
  end subroutine

  ! The refusal is the module's own, and its numbers differ between the threads.
  recursive type(c_ptr) function work(argument) bind(C, name="")
    type(c_ptr), value :: argument
    type(share), pointer :: own
    integer :: i
    call c_f_pointer(argument, own)
    call rdma_thread_queue(ctx, own%index, own%queue)
    call rdma_put(own%queue, [(i + rdma_pid(own%queue), i = 1, cells)], right, &
                  columns(:, own%index))
    call rdma_accumulate_indexed(own%queue, 1000, columns, cells * own%index + 1, RDMA_OP_SUM, &
                                 pids=right)
    call rdma_fetch_op(own%queue, 1, me, counter, own%ticket, RDMA_OP_SUM)
    call rdma_put_indexed(own%queue, 1, columns, -own%index, status=own%status)
    work = c_null_ptr
  end function

  subroutine test_threads()
    type(share), target, asynchronous :: shares(0:nthreads - 1)
    integer(c_intptr_t) :: threads(0:nthreads - 1)
    type(rdma_slot_t) :: slots(2)
    character(30) :: words
    integer :: t, i
    counter = 0
    call rdma_register_global(ctx, counter, slots(1))
    call rdma_register_global(ctx, columns, slots(2))
    do t = nthreads - 1, 0, -1
      shares(t)%index = t
      call expect(pthread_create(threads(t), c_null_ptr, c_funloc(work), c_loc(shares(t))) == 0, &
                  "a thread starts")
    end do
    do t = 0, nthreads - 1
      call expect(pthread_join(threads(t), c_null_ptr) == 0, "a thread ends")
    end do
    call rdma_fence(ctx)
    do t = 0, nthreads - 1
      call expect(all(columns(:, t) == left + [1001, (i, i = 2, cells)]), "a thread's transfers")
      call expect(shares(t)%ticket == t .and. shares(t)%status == RDMA_ERR_RANGE, "its results")
      write (words, "(a, i0, a)") "indices(1) is ", -t, ","
      call expect(index(rdma_last_error(shares(t)%queue), trim(words)) > 0, "its own message")
    end do
    call rdma_fence(shares(0)%queue, status)
    call expect(status == RDMA_ERR_ARGUMENT, "a queue takes no fence")
    call rdma_deregister(ctx, slots(2))
    call rdma_deregister(ctx, slots(1))
    call passed("thread queues")
  end subroutine
end module
