module transfers
  use checks
  implicit none
  private
  public :: test_transfers

  type :: particle
    real(dp) :: x
    integer :: id
  end type

contains

  subroutine test_transfers()
    call test_types_and_ranks()
    call test_rows(8)
    call test_rows(9)
    call test_rows(5000)
    call passed("a row is sent in place, at 8 elements and above")
    call test_fresh_destinations()
    call test_sections()
    call test_slots()
    call test_accumulate()
    call test_strided_accumulate()
    call test_messages()
    call test_tags()
    call test_fences()
    call test_refusals()
  end subroutine

  subroutine test_types_and_ranks()
    type :: everything
      logical :: flags(3)
      character(5) :: words(2)
      complex :: z(2, 2)
      integer(c_int8_t) :: deep(1, 2, 1, 2, 1, 2, 1, 2)
      type(particle) :: one
    end type
    type(everything), target, asynchronous :: sent, got
    type(rdma_slot_t) :: slot
    sent = everything(me == [0, 1, 2], achar(65 + me)//["bcde", "fghi"], cmplx(me, 7), &
                      int(me, c_int8_t), particle(0.5_dp, me))
    call rdma_register_global(ctx, got, slot)
    call rdma_put(ctx, sent%flags, right, got%flags)
    call rdma_put(ctx, sent%words, right, got%words)
    call rdma_put(ctx, sent%z, right, got%z)
    call rdma_put(ctx, sent%deep, right, got%deep)
    call rdma_put(ctx, sent%one, right, got%one)
    call rdma_fence(ctx)
    call expect(all(got%flags .eqv. left == [0, 1, 2]), "logicals")
    call expect(all(got%words == achar(65 + left)//["bcde", "fghi"]), "strings")
    call expect(all(got%z == cmplx(left, 7)) .and. all(got%deep == left), "complex, and rank 8")
    call expect(got%one%id == left .and. got%one%x == 0.5_dp, "a derived type")
    call rdma_deregister(ctx, slot)
    call passed("any type and rank")
  end subroutine

  ! A temporary copy of the row would be freed, and the litter would take its place.
  subroutine test_rows(n)
    integer, intent(in) :: n
    real(dp), allocatable, target, asynchronous :: a(:, :), b(:), litter(:)
    type(rdma_slot_t) :: slot
    allocate (a(3, n), b(n), source=0.0_dp)
    a(1, :) = series(me, n)
    call rdma_register_global(ctx, b, slot)
    call rdma_put(ctx, a(1, 1:n), right, b)
    allocate (litter(n), source=-1.0_dp)
    call rdma_fence(ctx)
    call expect(all(b == series(left, n)), "a row as a source")
    call rdma_get(ctx, right, b, a(2, 1:n))
    call rdma_fence(ctx)
    call expect(all(a(2, :) == series(me, n)) .and. all(a(3, :) == 0), "a row as a destination")
    call expect(all(litter == -1), "memory that no call names")
    call rdma_deregister(ctx, slot)
  end subroutine

  ! Each is stored just before the fence, so a compiler that thinks it unchanged reuses the 0.
  subroutine test_fresh_destinations()
    integer, target, asynchronous :: landed, fetched(2), offered(2)
    type(rdma_slot_t) :: slots(2)
    offered = me + [1, 2]
    call rdma_register_global(ctx, landed, slots(1))
    call rdma_register_global(ctx, offered, slots(2))
    landed = 0
    fetched = 0
    call rdma_put_copy(ctx, me + 1, right, landed)
    call rdma_get(ctx, right, offered, fetched)
    if (landed /= 0 .or. fetched(2) /= 0) error stop "written before the fence"
    call rdma_fence(ctx)
    if (landed /= left + 1 .or. fetched(2) /= right + 2) error stop "stale after the fence"
    call rdma_deregister(ctx, slots(2))
    call rdma_deregister(ctx, slots(1))
    call passed("destinations are fresh after the fence")
  end subroutine

  ! Fortran's own assignment of the same sections gives what is expected.
  subroutine test_sections()
    real(dp), target, asynchronous :: a(6, 5, 4), b(6, 5, 4), line(24)
    real(dp) :: theirs(6, 5, 4), model(6, 5, 4)
    type(particle), target, asynchronous :: p(24)
    complex(dp) :: z(24)
    type(rdma_slot_t) :: slot
    a = reshape(series(me, size(a)), shape(a))
    theirs = reshape(series(left, size(a)), shape(a))
    line = series(me, 24)
    p%x = -line
    p%id = 7
    b = 0
    model = 0
    call rdma_register_global(ctx, b, slot)

    call rdma_put(ctx, a(6:1:-2, 2:3, :), right, b(1:3, 1:5:4, 4:1:-1))
    model(1:3, 1:5:4, 4:1:-1) = theirs(6:1:-2, 2:3, :)
    call rdma_put(ctx, a(:, 1:2, 1:2), right, b(:, 2, :))
    model(:, 2, :) = reshape(theirs(:, 1:2, 1:2), [6, 4])
    call rdma_put(ctx, line, right, b(:, 3, :))
    model(:, 3, :) = reshape(series(left, 24), [6, 4])
    call rdma_put(ctx, p%x, right, b(:, 4, :))
    model(:, 4, :) = -model(:, 3, :)
    call rdma_put(ctx, a(2, 2, 1:3), right, b(4, 1, 1))
    model(4:6, 1, 1) = theirs(2, 2, 1:3)
    call rdma_put(ctx, a(me + 3:me + 1, :, 1), right, b)
    call rdma_fence(ctx)
    call expect(all(b == model), "puts between sections")

    call rdma_get(ctx, right, b(:, 3, :), p(24:1:-1)%x)
    call rdma_fence(ctx)
    call expect(all(p(24:1:-1)%x == line) .and. all(p%id == 7), "a get into components")

    call rdma_put_copy(ctx, a(1, :, 1), right, b(1, 1, 1))
    call rdma_put_copy(ctx, 2 * line, right, b(:, :, 2))
    z = cmplx(0, line, dp)
    call rdma_put_copy(ctx, z%im, right, b(:, :, 3))
    call rdma_put_copy_at(ctx, a(6:1:-2, 1:5:4, ::2), right, slot, c_sizeof(a(1, 1, 1)) * 90)
    a = -1
    z = 0
    call rdma_fence(ctx)
    call expect(all([b(:, 1:4, 3)] == series(left, 24)), "captured components")
    call expect(all([b(:, 1:2, 4)] == [theirs(6:1:-2, 1:5:4, ::2)]), "gaps in three dimensions")
    call expect(all(b(1:5, 1, 1) == theirs(1, :, 1)), "a captured section")
    call expect(all([b(:, 1:4, 2)] == 2 * series(left, 24)), "a captured expression")
    call rdma_deregister(ctx, slot)
    call passed("sections")
  end subroutine

  subroutine test_slots()
    real(dp), pointer, asynchronous :: block(:)
    real(dp), target, asynchronous :: a(2, 10), back(2, 10)
    type(c_ptr) :: addr
    type(rdma_slot_t) :: slot, found, local
    integer(c_size_t) :: offset
    call rdma_alloc(ctx, 400_c_size_t, addr, slot)
    call c_f_pointer(addr, block, [50])
    call rdma_find(ctx, block(3), found, offset)
    call expect(found%value == slot%value .and. offset == 16 .and. all(block == 0), "find")
    a = reshape(series(me, 20), [2, 10])
    back = 0
    call rdma_register_local(ctx, back, local, kind=RDMA_HOST)
    call rdma_put_at(ctx, a(2, :), right, slot, 0_c_size_t)
    call rdma_put_at(ctx, a, right, slot, 80_c_size_t)
    call rdma_put_copy_at(ctx, -a(:, 1), right, slot, 240_c_size_t)
    call rdma_put(ctx, a, right, block(33), bytes=8_c_size_t)
    call rdma_fence(ctx)
    call expect(all(block(11:30) == series(left, 20)), "put_at")
    call expect(all(block(:10) == block(12:30:2)), "put_at of a section")
    call expect(all(block(31:34) == [-block(11:12), block(11), 0.0_dp]), "put_copy_at, and bytes")

    call rdma_get_at(ctx, right, slot, 0_c_size_t, back(1, :))
    call rdma_get(ctx, right, addr, back(2, :))
    call rdma_fence(ctx)
    call expect(all(back(1, :) == a(2, :)) .and. all(back(2, :) == a(2, :)), "gets into sections")
    call rdma_get_at(ctx, right, slot, 80_c_size_t, back)
    call rdma_fence(ctx)
    call expect(all(back == a), "get_at")
    call rdma_deregister(ctx, local)
    call rdma_free(ctx, block)
    call passed("slots and addresses")
  end subroutine

  subroutine test_accumulate()
    type, bind(C) :: numbers
      real(dp) :: d(20)
      complex(dp) :: z
      complex(c_float) :: c
      integer(c_int64_t) :: i8
      real(c_float) :: f
      integer(c_int32_t) :: i4
      integer(c_int16_t) :: i2
      integer(c_int8_t) :: i1
    end type
    type(numbers), target, asynchronous :: own, total
    type(rdma_slot_t) :: slot
    own = numbers(me + 1, (0, 1), (0, 2), 2_c_int64_t**40, -0.5 - me, -me, &
                  300_c_int16_t, 3_c_int8_t)
    total = numbers(0, (1, 0), (0, 0), 0, 0, 0, 0_c_int16_t, 0_c_int8_t)
    call rdma_register_global(ctx, total, slot, kind=RDMA_HOST)
    call rdma_accumulate_at(ctx, own%d, 0, slot, 0_c_size_t, RDMA_OP_SUM)
    call rdma_accumulate(ctx, own%z, 0, total%z, RDMA_OP_PRODUCT)
    call rdma_accumulate(ctx, own%c, 0, total%c, RDMA_OP_SUM)
    call rdma_accumulate(ctx, own%i8, 0, total%i8, RDMA_OP_SUM)
    call rdma_accumulate(ctx, own%f, 0, total%f, RDMA_OP_MIN)
    call rdma_accumulate(ctx, own%i4, 0, total%i4, RDMA_OP_MIN)
    call rdma_accumulate(ctx, own%i2, 0, total%i2, RDMA_OP_SUM)
    call rdma_accumulate(ctx, own%i1, 0, total%i1, RDMA_OP_SUM)
    call rdma_fence(ctx)
    if (me == 0) then
      call expect(all(total%d == nprocs * (nprocs + 1) / 2) .and. total%f == 0.5 - nprocs, "reals")
      call expect(total%z == (0, 1)**nprocs .and. total%c == (0, 2) * nprocs, "complex numbers")
      call expect(total%i8 == nprocs * own%i8 .and. total%i4 == 1 - nprocs .and. &
                  total%i2 == 300 * nprocs .and. total%i1 == 3 * nprocs, "integers")
    end if
    call rdma_deregister(ctx, slot)
    call passed("accumulate")
  end subroutine

  subroutine test_strided_accumulate()
    real(dp), target, asynchronous :: a(4, 10)
    real(dp) :: own(20), theirs(20)
    type(rdma_slot_t) :: slot
    a = 1
    own = series(me, 20)
    theirs = series(left, 20)
    call rdma_register_global(ctx, a, slot)
    call rdma_accumulate(ctx, own(::2), right, a(1, :), RDMA_OP_SUM)
    call rdma_accumulate_at(ctx, own(2:1:-1), right, slot, 8_c_size_t, RDMA_OP_MAX)
    call rdma_accumulate_strided(ctx, own, right, a(2, 2), 2_c_size_t, rdma_dim_t(10, 16, 0), &
                                 RDMA_OP_SUM)
    call rdma_accumulate_strided_at(ctx, 5.0_dp, right, slot, 24_c_size_t, 1_c_size_t, &
                                    rdma_dim_t(10, 0, 32), RDMA_OP_PRODUCT)
    own = -1
    call rdma_fence(ctx)
    call expect(all(a(1, :) == 1 + theirs(::2)) .and. all(a(2:3, 1) == theirs(2:1:-1)), "sections")
    call expect(all(a(2:3, 2) == 1 + [sum(theirs(::2)), sum(theirs(2::2))]), "blocks fold into one")
    call expect(all(a(4, :) == 5) .and. all(a(2:3, 3:) == 1), "one number serves for many")
    call rdma_deregister(ctx, slot)
    call passed("strided accumulates")
  end subroutine

  subroutine test_tags()
    type(rdma_message_t), pointer :: inbox(:)
    real(dp), pointer :: numbers(:)
    type(c_ptr) :: addr
    call rdma_send_in_place(ctx, addr, right, 24_c_size_t, tag=-5)
    call c_f_pointer(addr, numbers, [3])
    call rdma_send_tagged(ctx, me, right, 7)
    call rdma_send(ctx, me, right)
    numbers = series(me, 3)
    call rdma_send_in_place(ctx, addr, right, -1_c_size_t, status=status)
    call refused(RDMA_ERR_ARGUMENT, "rdma_send_in_place: bytes is -1")
    call expect(.not. c_associated(addr), "no address after a refusal")
    call rdma_fence(ctx)
    call rdma_inbox(ctx, inbox)
    call expect(size(inbox) == 3, "the number of messages")
    call expect(all(inbox%tag == [-5, 7, 0]) .and. all(inbox%size == [24, 4, 4]), "their envelopes")
    call c_f_pointer(inbox(1)%data, numbers, [3])
    call expect(all(numbers == series(left, 3)), "a message that was filled in place")
    call passed("tags, and messages in place")
  end subroutine

  subroutine test_messages()
    type(rdma_message_t), pointer :: inbox(:)
    real(dp), pointer :: numbers(:)
    real(dp) :: own(2 * (me + 1))
    real(dp), allocatable :: deep(:, :, :, :, :, :, :, :)
    integer :: i
    own(::2) = series(me, me + 1)
    call rdma_send(ctx, own(::2), 0)
    call rdma_fence(ctx)
    call rdma_inbox(ctx, inbox)
    call expect(size(inbox) == merge(nprocs, 0, me == 0), "the number of messages")
    do i = 1, size(inbox)
      call expect(inbox(i)%pid == i - 1 .and. inbox(i)%size == 8 * i, "a message's envelope")
      call c_f_pointer(inbox(i)%data, numbers, [i])
      call expect(all(numbers == series(i - 1, i)), "a message")
    end do

    ! Gaps in more dimensions than a strided transfer has.
    deep = reshape(series(me, 3**8), [3, 3, 3, 3, 3, 3, 3, 3])
    call rdma_send(ctx, deep(::2, ::2, ::2, ::2, ::2, ::2, ::2, 3:1:-2), me)
    call rdma_fence(ctx)
    call rdma_inbox(ctx, inbox)
    call expect(inbox(1)%size == 8 * 2**8, "the size of a section of rank 8")
    call c_f_pointer(inbox(1)%data, numbers, [2**8])
    call expect(all(numbers == [deep(::2, ::2, ::2, ::2, ::2, ::2, ::2, 3:1:-2)]), "its elements")
    call passed("messages")
  end subroutine

  subroutine test_fences()
    real(dp), target, asynchronous :: a(100)
    type(rdma_slot_t) :: slot
    logical :: ready
    a = series(me, 100)
    call rdma_register_global(ctx, a, slot)
    call rdma_put(ctx, a, right, a)
    call rdma_fence_begin(ctx)
    ready = .false.
    do while (.not. ready)
      call rdma_fence_test(ctx, ready)
    end do
    call rdma_fence_end(ctx)
    call expect(all(a == series(left, 100)), "a split fence")
    call rdma_put(ctx, a, left, a)
    call rdma_fence_peers(ctx, [left, right], status)
    call expect(status == RDMA_SUCCESS .and. all(a == series(me, 100)), "a peer fence")
    call rdma_put(ctx, a, right, a)
    call rdma_fence_peers_begin(ctx, [left, right])
    call rdma_fence_end(ctx)
    call expect(all(a == series(left, 100)), "a split peer fence")
    call rdma_fence_peers_begin(ctx, [nprocs], status)
    call refused(RDMA_ERR_PID, "rdma_fence_peers_begin")
    call rdma_deregister(ctx, slot)
    call passed("split and peer fences")
  end subroutine

  subroutine put_assumed_size(src, dst)
    real(dp), target, asynchronous :: src(*), dst
    call rdma_put(ctx, src, right, dst, status=status)
  end subroutine

  subroutine test_refusals()
    real(dp), target, asynchronous :: a(6, 6), other(4), deep(3, 3, 3, 3, 3, 3, 3)
    integer(c_int64_t), target, asynchronous :: whole(4)
    logical, target, asynchronous :: flag
    type(c_ptr) :: addr
    type(rdma_slot_t) :: slot
    a = 1
    other = 2
    call rdma_register_global(ctx, a, slot)
    call rdma_put(ctx, other, nprocs, a, status=status)
    call refused(RDMA_ERR_PID, "rdma_put")
    call rdma_put(ctx, other, right, other, status=status)
    call refused(RDMA_ERR_UNREGISTERED, "no global region")
    call rdma_put(ctx, other, right, a(4, 6), status=status)
    call refused(RDMA_ERR_RANGE, "pass the end")
    call rdma_put(ctx, other, right, a(1:3, 1), status=status)
    call refused(RDMA_ERR_RANGE, "dst has 24 bytes, but the call names 32")
    call rdma_put(ctx, other, right, a(1, :), status=status)
    call refused(RDMA_ERR_RANGE, "dst has 48 bytes, but the call names 32")
    call rdma_get(ctx, right, a, other, status=status)
    call refused(RDMA_ERR_RANGE, "dst has 32 bytes, but the call names 288")
    call rdma_put(ctx, other, right, a, bytes=40_c_size_t, status=status)
    call refused(RDMA_ERR_RANGE, "src has 32 bytes")
    call rdma_put(ctx, other, right, a, bytes=-1_c_size_t, status=status)
    call refused(RDMA_ERR_ARGUMENT, "bytes is -1")
    call rdma_put(ctx, whole, right, a, status=status)
    call refused(RDMA_ERR_ARGUMENT, "different types")
    call rdma_put(ctx, a(1:2, 1:3), right, a(1:3, 1:2), status=status)
    call refused(RDMA_ERR_ARGUMENT, "different shapes")
    call rdma_put_at(ctx, deep(::2, ::2, ::2, ::2, ::2, ::2, ::2), 0, slot, 0_c_size_t, &
                     status=status)
    call refused(RDMA_ERR_LIMIT, "6 dimensions at most")
    call rdma_put_copy(ctx, other, right, a(1, 1:4), status=status)
    call refused(RDMA_ERR_ARGUMENT, "dst is a section that is not contiguous")
    call rdma_accumulate_strided(ctx, whole, right, a, 1_c_size_t, rdma_dim_t(2, 8, 8), &
                                 RDMA_OP_SUM, status)
    call refused(RDMA_ERR_ARGUMENT, "different types")
    call rdma_accumulate_strided(ctx, other, right, a, -1_c_size_t, rdma_dim_t(2, 8, 8), &
                                 RDMA_OP_SUM, status)
    call refused(RDMA_ERR_ARGUMENT, "count is -1")
    call rdma_accumulate_at(ctx, flag, right, slot, 0_c_size_t, RDMA_OP_SUM, status=status)
    call refused(RDMA_ERR_ARGUMENT, "src must be integers")
    call put_assumed_size(other, a(1, 1))
    call refused(RDMA_ERR_ARGUMENT, "bytes=")
    call rdma_put(ctx, other(me + 3:me + 1), right, a(:, 1), status=status)
    if (status /= RDMA_SUCCESS) call refused(RDMA_ERR_ARGUMENT, "a(n:n-2)")
    addr = c_loc(other)
    call rdma_put_at(ctx, addr, right, slot, 0_c_size_t, status=status)
    call refused(RDMA_ERR_ARGUMENT, "src is a type(c_ptr)")

    ! Only one process is wrong, and the others must not wait for it.
    call rdma_register_global(ctx, other(::merge(2, 1, me == nprocs - 1)), status=status)
    if (me == nprocs - 1) then
      call refused(RDMA_ERR_ARGUMENT, "]: rdma_register_global: the array is a section")
    else
      call refused(RDMA_ERR_ARGUMENT, "because of pid "//achar(iachar("0") + nprocs - 1)// &
                   ": the array is a section")
    end if
    call rdma_fence(ctx)
    call expect(all(a == 1) .and. all(other == 2), "refused calls change nothing")
    call rdma_deregister(ctx, slot)
    call passed("refused transfers")
  end subroutine
end module
