! Remote sides on peers whose arrays have other shapes than the caller's.
module shapes
  use checks
  implicit none
  private
  public :: test_shapes

contains

  subroutine test_shapes()
    if (nprocs == 1) return
    call test_leading_extents(7 - me, 6)
    call test_leading_extents(merge(4, 6, me == 0), merge(6, 4, me == 0))
    call passed("other leading extents are refused beyond the first column")
    call test_planes()
    call test_last_extent()
    call test_unstated()
    call test_strided()
  end subroutine

  ! Pid 0's columns differ from pid 1's.
  subroutine test_leading_extents(n, m)
    integer, intent(in) :: n, m
    character(*), parameter :: words = "other leading extents"
    real(dp), target, asynchronous :: a(max(n, 4), m), x(4)
    type(rdma_slot_t) :: slot
    a = 0
    x = series(me, 4)
    call rdma_register_global(ctx, a, slot)
    if (me < 2) then
      call rdma_put(ctx, x, 1 - me, a(1, :4), status=status)
      call refused(RDMA_ERR_RANGE, words)
      call rdma_put(ctx, x, 1 - me, a(1, 4:1:-1), status=status)
      call refused(RDMA_ERR_RANGE, words)
      call rdma_put(ctx, x, 1 - me, a(:, 3), status=status)
      call refused(RDMA_ERR_RANGE, words)
      call rdma_put(ctx, a(:, :2), 1 - me, a, status=status)
      call refused(RDMA_ERR_RANGE, words)
      call rdma_get(ctx, 1 - me, a(2, :4), x, status=status)
      call refused(RDMA_ERR_RANGE, words)
      call rdma_get(ctx, 1 - me, a(2, 3), x(1), status=status)
      call refused(RDMA_ERR_RANGE, words)
      call rdma_put_copy(ctx, 1.0_dp, 1 - me, a(1, 2), status=status)
      call refused(RDMA_ERR_RANGE, words)
      call rdma_accumulate(ctx, x, 1 - me, a(:4, 2), RDMA_OP_SUM, status=status)
      call refused(RDMA_ERR_RANGE, words)
      call rdma_put_strided(ctx, x, 1 - me, a(1, 2), 8_c_size_t, rdma_dim_t(2, 8, 8), status)
      call refused(RDMA_ERR_RANGE, words)
      call rdma_put(ctx, x(:2), 1 - me, a(1:3:2, 1))
      call rdma_accumulate(ctx, x(3), 1 - me, a(4, 1), RDMA_OP_SUM)
      call rdma_put(ctx, x(:0), 1 - me, a(:, 2))
    end if
    call rdma_put(ctx, x, me, a(2, :4))
    call rdma_fence(ctx)
    if (me < 2) call expect(all(a([1, 3, 4], 1) == series(1 - me, 3)), "the first column")
    call expect(all(a(2, :4) == x) .and. count(a /= 0) == merge(7, 4, me < 2), "nothing else")
    call rdma_deregister(ctx, slot)
  end subroutine

  subroutine test_planes()
    real(dp), target, asynchronous :: a(3, 4 + me, 2)
    type(rdma_slot_t) :: slot
    a = me
    call rdma_register_global(ctx, a, slot)
    call rdma_put(ctx, a(2, :4, 1), right, a(1, :4, 1))
    call rdma_put(ctx, a(2, 1, :), right, a(1, 1, :), status=status)
    call refused(RDMA_ERR_RANGE, "other leading extents")
    call rdma_fence(ctx)
    call expect(all(a(1, :4, 1) == left) .and. count(a /= me) == 4, "the first plane")
    call rdma_deregister(ctx, slot)
    call passed("planes that differ")
  end subroutine

  ! The sizes are multiples of each other, so only the shapes can tell.
  subroutine test_last_extent()
    real(dp), target, asynchronous :: a(4, 4 * (me + 1)), line(8 * (me + 1))
    type(rdma_slot_t) :: slots(3)
    a = me
    line = me
    call rdma_register_global(ctx, a, slots(1))
    call rdma_register_global(ctx, line, slots(2))
    call rdma_put(ctx, a(2, :4), right, a(1, :4))
    call rdma_put(ctx, a(:, 1), right, a(:, 3))
    call rdma_put(ctx, line(:4), right, line(2:8:2))
    call rdma_fence(ctx)
    call expect(all(a(1, :4) == left) .and. all(a(:, 3) == left), "another last extent")
    call expect(all(line(2:8:2) == left) .and. count(line /= me) == 4, "rank 1")

    ! A process that states no shape, as one written in C, takes part like any other.
    if (me == 0) call rdma_register_global(ctx, a, slots(3))
    if (me /= 0) call register_address(c_loc(a), slots(3))
    if (me == 0) call rdma_put(ctx, -1.0_dp, 1, a(2, 2))
    call rdma_fence(ctx)
    call expect(me /= 1 .or. a(2, 2) == -1, "a peer with no shape")
    call rdma_deregister(ctx, slots(3))
    call rdma_deregister(ctx, slots(2))
    call rdma_deregister(ctx, slots(1))
    call passed("sections that mean the same on both")
  end subroutine

  subroutine register_address(address, slot)
    type(c_ptr), value :: address
    type(rdma_slot_t), intent(out) :: slot
    call rdma_register_global(ctx, address, slot, bytes=128_c_size_t)
  end subroutine

  subroutine test_unstated()
    real(dp), pointer, asynchronous :: a(:, :)
    real(dp), target, asynchronous :: flat(6 * (6 + me))
    type(rdma_slot_t) :: slot
    type(c_ptr) :: addr
    call rdma_alloc(ctx, c_sizeof(flat(1)) * size(flat), addr)
    call c_f_pointer(addr, a, [6 + me, 6])
    call rdma_put(ctx, a(2, :), right, a(1, :), status=status)
    call refused(RDMA_ERR_RANGE, "leading extents may differ")
    call rdma_get(ctx, right, a(:2, 2:3), flat(:4), status=status)
    call refused(RDMA_ERR_RANGE, "leading extents may differ")
    call rdma_put(ctx, series(me, 6), right, a(:6, 1))
    call rdma_fence(ctx)
    call expect(all(a(:6, 1) == series(left, 6)) .and. count(a /= 0) == 6, "a block's first column")

    ! These sizes fit both readings, until the shape is stated.
    call c_f_pointer(addr, a, [6, 6 + me])
    call rdma_register_global(ctx, a, slot)
    call rdma_put(ctx, series(me, 6), right, a(2, :6))
    call rdma_fence(ctx)
    call expect(all(a(2, :6) == series(left, 6)), "a block whose shape was stated")
    call rdma_deregister(ctx, slot)
    call rdma_free(ctx, addr)

    call rdma_alloc(ctx, 8_c_size_t * 4 * (50 + me), addr)
    call c_f_pointer(addr, a, [4, 50 + me])
    call rdma_put(ctx, series(me, 50), right, a(2, :50))
    call rdma_fence(ctx)
    call expect(all(a(2, :50) == series(left, 50)), "a block with another last extent")
    call rdma_free(ctx, addr)

    call rdma_register_global(ctx, flat, slot)
    a(1:6 + me, 1:6) => flat
    call rdma_put(ctx, series(me, 4), right, a(:2, :2), status=status)
    call refused(RDMA_ERR_RANGE, "leading extents may differ")
    call rdma_deregister(ctx, slot)
    call passed("regions whose shape is not stated")
  end subroutine

  ! The strided calls reach a peer's row by the peer's own stride.
  subroutine test_strided()
    integer(c_size_t), parameter :: word = 8
    real(dp), target, asynchronous :: a(4 + me, 20), back(3, 20)
    type(rdma_dim_t) :: dims(7)
    type(rdma_slot_t) :: slot
    integer(c_size_t) :: own, theirs
    own = word * (4 + me)
    theirs = word * (4 + right)
    a = 0
    back = 0
    a(4, :) = series(me, 20)
    call rdma_register_global(ctx, a, slot)
    call rdma_put_strided(ctx, a(4, 1), right, a(1, 1), word, rdma_dim_t(20, own, theirs))
    call rdma_put_strided_at(ctx, a(4, 20), right, slot, word, word, &
                             [rdma_dim_t(10, -own, theirs), rdma_dim_t(2, -10 * own, 10 * theirs)])
    call rdma_put_strided(ctx, -1.0_dp, right, a(3, 1), word, rdma_dim_t(20, 0, theirs))
    call rdma_fence(ctx)
    call expect(all(a(1, :) == series(left, 20)) .and. all(a(2, 20:1:-1) == a(1, :)), "strided puts")
    call expect(all(a(3, :) == -1) .and. all(a(5:, :) == 0), "a stride of 0")

    dims = rdma_dim_t(20, theirs, 3 * word)
    call rdma_get_strided(ctx, right, a, back, word, dims(1:1))
    call rdma_get_strided_at(ctx, right, slot, 2 * word, back(2, 1), 2 * word, dims(1))
    call rdma_fence(ctx)
    call expect(all(back(1, :) == a(4, :)) .and. all(back(2, :) == -1) .and. &
                all(back(3, :) == series(right, 20)), "strided gets")

    call rdma_get_strided(ctx, right, a, back(:, :19), word, dims(1), status)
    call refused(RDMA_ERR_RANGE, "bytes 0 to 463 of dst, which passes its end")
    call rdma_put_strided(ctx, back, right, a, word, rdma_dim_t(2, -8, 8), status)
    call refused(RDMA_ERR_RANGE, "passes its start")
    call rdma_put_strided(ctx, back, right, a, word, dims, status)
    call refused(RDMA_ERR_ARGUMENT, "a list of 0 to 6")
    call rdma_put_strided(ctx, back, right, a, word, rdma_dim_t(-1, 8, 8), status)
    call refused(RDMA_ERR_ARGUMENT, "dims(1)%count is -1")
    call rdma_put_strided(ctx, back(1, 1), right, a, word, rdma_dim_t(huge(word), 8, 8), status)
    call refused(RDMA_ERR_LIMIT, "2^48")
    call rdma_put_strided(ctx, back, right, a, word, rdma_dim_t(0, 8, 8))
    call rdma_deregister(ctx, slot)
    call passed("strided calls")
  end subroutine
end module
