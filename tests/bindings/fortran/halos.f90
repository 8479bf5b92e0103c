module halos
  use checks
  implicit none
  private
  public :: test_halos

contains

  subroutine test_halos()
    call test_grid()
    call test_many_fields()
    call test_options()
    call test_reverse()
    call test_ranks()
    call test_faces()
    call test_line()
    call test_indices()
  end subroutine

  ! The first dimension is split and periodic; the second has walls.
  subroutine test_grid()
    integer, parameter :: cells(2) = [11, 3]
    real(dp), allocatable, target, asynchronous :: u(:, :), model(:, :), turned(:, :)
    type(rdma_grid_t) :: grid
    type(rdma_halo_t) :: halo
    integer :: first(2), n(2), i, j
    logical :: ready
    grid = rdma_grid([nprocs, 1], [.true., .false.])
    call rdma_grid_block(ctx, grid, me, cells, first, n)
    call expect(first(2) == 1 .and. n(2) == 3, "blocks start at 1")

    allocate (u(-1:n(1) + 2, 0:4), model(-1:n(1) + 2, 0:4), turned(5, n(1) + 4), source=-1.0_dp)
    do concurrent (i = -1:n(1) + 1, j = 1:3)
      model(i, j) = 10 * modulo(first(1) + i - 2, cells(1)) + j
    end do
    u(1:n(1), 1:3) = model(1:n(1), 1:3)
    call rdma_halo_create(ctx, grid, rdma_field(u, lo=[2, 1], hi=1, padding=[1, 0]), halo)
    call rdma_halo_set_name(halo, "pressure"//repeat(" ", RDMA_NAME_MAX))
    call rdma_halo_set_name(halo, repeat("p", RDMA_NAME_MAX + 1), status)
    call refused(RDMA_ERR_LIMIT, "rdma_halo_set_name")
    call rdma_halo_begin(halo, u)
    ready = .false.
    do while (.not. ready)
      call rdma_halo_test(halo, ready)
    end do
    call rdma_halo_end(halo)
    call expect(all(u == model), "ghosts in Fortran order")

    call rdma_halo_exchange(halo, turned, status=status)
    call refused(RDMA_ERR_RANGE, "array 1 has 5 cells in dimension 1")
    call rdma_halo_exchange(halo, u(:, 1), status=status)
    call refused(RDMA_ERR_RANGE, "bytes, but the plan's field has")
    call rdma_halo_exchange(halo, u(::2, :), status=status)
    call refused(RDMA_ERR_ARGUMENT, "not contiguous")
    call rdma_halo_exchange(halo, u, i, status=status)
    call refused(RDMA_ERR_ARGUMENT, "takes 1 arrays, but 2 are given")
    call rdma_halo_destroy(halo)
    call rdma_halo_exchange(halo, u, status=status)
    call refused(RDMA_ERR_ARGUMENT, "the plan is NULL", alone=.true.)
    call passed("grid plans")
  end subroutine

  subroutine test_many_fields()
    integer, target, asynchronous :: a(0:2, 9)
    type(c_ptr) :: list(9)
    type(rdma_halo_t) :: eight, nine
    type(rdma_field_t) :: fields(9)
    integer :: i
    fields = rdma_field(a(:, 1), 1)
    call rdma_halo_create(ctx, rdma_grid([nprocs], [.true.]), fields(:8), eight)
    call rdma_halo_create(ctx, rdma_grid([nprocs], [.true.]), fields, nine)
    a = -1
    a(1, :) = [(10 * me + i, i = 1, 9)]
    call rdma_halo_exchange(eight, a(:, 1), a(:, 2), a(:, 3), a(:, 4), a(:, 5), a(:, 6), a(:, 7), &
                            a(:, 8))
    call expect(all(a(0, :) == [(10 * left + i, i = 1, 8), -1]), "eight arrays")
    list = [(c_loc(a(0, i)), i = 1, 9)]
    call rdma_halo_exchange(nine, list)
    call expect(all(a(2, :) == [(10 * right + i, i = 1, 9)]), "a list of addresses")
    call rdma_halo_exchange(eight, list, status=status)
    call refused(RDMA_ERR_ARGUMENT, "9 addresses, but 8 are needed")
    call rdma_halo_destroy(nine)
    call rdma_halo_destroy(eight)
    call passed("many fields")
  end subroutine

  ! The last members of the struct have their effect, so they lie where C expects them.
  subroutine test_options()
    real(dp), target, asynchronous :: u(0:2), even(3)
    type(rdma_field_t) :: fields(2)
    type(rdma_halo_t) :: halo
    fields(1) = rdma_field(u, 1)
    fields(1)%wire = RDMA_WIRE_FIXED8
    fields(1)%scale = 2
    fields(2) = rdma_field_t(elem_size=8, interior=2, lo=2, hi=2, &
                             parity=RDMA_PARITY_EVEN, compact=1)
    call rdma_halo_create(ctx, rdma_grid([nprocs], [.true.]), fields, halo)
    u = 5
    even = me
    call rdma_halo_exchange(halo, u, even)
    call expect(all(abs(u - [2, 5, 2]) < 0.01_dp) .and. all(even == [left, me, right]), "options")
    call rdma_halo_destroy(halo)

    fields(1) = rdma_field(u, 2, status=status)
    call refused(RDMA_ERR_ARGUMENT, "dimension 1 has 3 cells, too few", alone=.true.)
    fields(1) = rdma_field(u, [1, 1], status=status)
    call refused(RDMA_ERR_ARGUMENT, "lo must have one number for each of 1", alone=.true.)
    fields(1) = rdma_field(u, 1, -1, status=status)
    call refused(RDMA_ERR_ARGUMENT, "hi(1) is -1", alone=.true.)
    call passed("options of fields")
  end subroutine

  subroutine test_reverse()
    complex(dp), target, asynchronous :: z(-1:3)
    integer(c_int64_t), target, asynchronous :: same_size(2, 5)
    type(rdma_halo_t) :: halo
    call rdma_halo_create(ctx, rdma_grid([nprocs], [.true.]), rdma_field(z, 1, padding_lo=1), &
                          halo, RDMA_HALO_STAR + RDMA_HALO_TYPED)
    z = me
    call rdma_halo_exchange(halo, z)
    call expect(all(z == [me, left, me, me, right]), "padding on the low side")
    call rdma_halo_set_op(halo, RDMA_OP_PRODUCT)
    z = (0, 1)
    call rdma_halo_exchange(halo, z)
    call expect(all(z(1:2) == -1) .and. all(z(:0) == (0, 1)), "a product of complex numbers")
    call rdma_halo_exchange(halo, same_size, status=status)
    call refused(RDMA_ERR_ARGUMENT, "array 1 has another type than the plan's field")
    call rdma_halo_destroy(halo)
    call passed("grid plans in reverse")
  end subroutine

  subroutine test_ranks()
    real(dp), target, asynchronous :: u(0:3, 0:2, 3), first(3, 0:3, 0:2), flat(36), x(2, 3)
    type(rdma_grid_t) :: plane
    type(rdma_field_t) :: field
    type(rdma_halo_t) :: halo
    integer(c_int64_t) :: ids(2)
    plane = rdma_grid([nprocs, 1], [.true., .true.])

    ! Only one process is wrong, and the others must not wait for it.
    field = rdma_field(u(:, :, 1), 1)
    if (me == 0) field = rdma_field(u, [1, 1, 0])
    call rdma_halo_create(ctx, plane, field, halo, status=status)
    if (me == 0) call refused(RDMA_ERR_ARGUMENT, "field 1 has rank 3, but the grid has 2")
    if (me /= 0) call refused(RDMA_ERR_ARGUMENT, "rdma_halo_create: because of pid 0: field 1 has")
    call rdma_halo_create(ctx, plane, rdma_field(flat, 1), halo, status=status)
    call refused(RDMA_ERR_ARGUMENT, "field 1 has rank 1")
    call rdma_halo_create(ctx, plane, rdma_field_t(8, interior=[2, 1, 3, 0, 0, 0]), halo, &
                          status=status)
    call refused(RDMA_ERR_ARGUMENT, "field 1 has rank 3")

    u = -1
    u(1:2, 1, :) = me
    call rdma_halo_create(ctx, rdma_grid([nprocs, 1, 1], [.true., .true., .false.]), &
                          rdma_field(u, [1, 1, 0]), halo)
    call rdma_halo_exchange(halo, u)
    call expect(all(u(0, :, :) == left) .and. all(u(3, :, :) == right), "components last")
    call rdma_halo_destroy(halo)

    field = rdma_field(u(:, :, 1:1), [1, 1, 0])
    field%elem_size = 24
    first = me
    flat = me
    call rdma_halo_create(ctx, plane, field, halo)
    call rdma_halo_exchange(halo, u, status=status)
    call refused(RDMA_ERR_RANGE, "has rank 3, and its shape does not fit")
    call rdma_halo_exchange(halo, first)
    call rdma_halo_exchange(halo, flat)
    call expect(all(first(:, 0, :) == left) .and. all([first] == flat), "components first")
    call rdma_halo_destroy(halo)

    ids = [me, right]
    call rdma_halo_create_index(ctx, ids, 1, x, halo)
    call rdma_halo_exchange(halo, x, status=status)
    call refused(RDMA_ERR_RANGE, "more dimensions than the ids")
    flat = me
    call rdma_halo_exchange(halo, flat)
    call expect(flat(2) == right, "a longer array")
    call rdma_halo_destroy(halo)
    call rdma_halo_create_index(ctx, ids, 1, x, halo, width=3)
    call rdma_halo_exchange(halo, x, status=status)
    call refused(RDMA_ERR_RANGE, "do not make up the plan's cell of 24 bytes")
    first = me
    call rdma_halo_exchange(halo, first(:, :, 0))
    call expect(all(first(:, 1, 0) == right), "a longer array of cells")
    call rdma_halo_destroy(halo)
    call passed("fields and arrays of other ranks")
  end subroutine

  subroutine test_faces()
    type(rdma_halo_t) :: halo
    type(c_ptr) :: addr
    real(dp), pointer, asynchronous :: buffer(:)
    logical :: arrived
    integer :: face
    call rdma_halo_create_faces(ctx, [rdma_face_t(left, 24, 24, send_tag=0, receive_tag=1), &
                                      rdma_face_t(right, 24, 24, send_tag=1, receive_tag=0)], halo)
    do face = 1, 2
      call rdma_halo_send_buffer(halo, face, addr)
      call c_f_pointer(addr, buffer, [3])
      buffer = face * series(me, 3)
    end do
    call rdma_halo_begin(halo)
    arrived = .false.
    do while (.not. arrived)
      call rdma_halo_test_face(halo, 1, arrived)
    end do
    call rdma_halo_receive_buffer(halo, 1, addr)
    call c_f_pointer(addr, buffer, [3])
    call expect(all(buffer == 2 * series(left, 3)), "a face")
    call rdma_halo_end(halo)
    call rdma_halo_send_buffer(halo, 0, addr, status)
    call refused(RDMA_ERR_ARGUMENT, "face is 0, but the plan has faces 1 to 2")
    call rdma_halo_destroy(halo)
    call passed("face plans")
  end subroutine

  subroutine test_line()
    real(dp), dimension(5, 4), target, asynchronous :: starts, ends, before, after
    type(rdma_halo_t) :: line
    integer :: i
    type(c_ptr) :: lists(4, 4)
    starts = reshape(series(me, 20), [5, 4])
    ends = -starts
    before = 0
    call rdma_halo_create_line(ctx, left, right, c_sizeof(starts), line)

    ! Only one process is wrong, and its neighbours must not wait for it.
    call rdma_halo_swap(line, starts, ends, before, after(:, :merge(3, 4, me == 0)), status=status)
    if (me == 0) then
      call refused(RDMA_ERR_RANGE, "receive_end has 120 bytes, but the first buffer has 160")
    else if (left == 0 .or. right == 0) then
      call refused(RDMA_ERR_MISMATCH, "refused")
    end if

    call rdma_halo_swap(line, starts, ends, before, after)
    call expect(all([before] == -series(left, 20)) .and. all([after] == series(right, 20)), "swap")
    do i = 1, 4
      lists(i, :) = [c_loc(ends(1, i)), c_loc(starts(1, i)), &
                     c_loc(before(1, i)), c_loc(after(1, i))]
    end do
    call rdma_halo_swap(line, lists(:, 1), lists(:, 2), lists(:, 3), lists(:, 4), bytes=40_c_size_t)
    call expect(all([before] == series(left, 20)) .and. all([after] == -series(right, 20)), "lists")

    ! A refused begin does not wait for the neighbours either, which begin after the fence.
    if (me == 0) call rdma_halo_swap_begin(line, starts, ends, before, after(:, :3))
    call rdma_fence(ctx)
    if (me /= 0) call rdma_halo_swap_begin(line, starts, ends, before, after)
    call rdma_halo_end(line, status)
    if (me == 0) then
      call refused(RDMA_ERR_RANGE, "rdma_halo_end: field 1's receive_end has 120 bytes")
    else if (left == 0 .or. right == 0) then
      call refused(RDMA_ERR_MISMATCH, "refused")
    end if
    call rdma_halo_swap_begin(line, starts(:, 1), ends(:, 1), before(:, 1), after(:, 1), &
                              starts(:, 2), ends(:, 2), before(:, 2), after(:, 2))
    starts = 0
    call rdma_halo_end(line)
    call expect(all([before(:, :2)] == -series(left, 10)) .and. &
                all([after(:, :2)] == series(right, 10)), "a split swap")
    call rdma_halo_destroy(line)
    call passed("line plans")
  end subroutine

  subroutine test_indices()
    real(dp), target, asynchronous :: x(2, 2)
    integer, target, asynchronous :: counts(2)
    character(3), target, asynchronous :: words(2)
    integer(c_int64_t) :: ids(2)
    type :: node
      integer(c_int64_t) :: other, id
    end type
    type(node) :: nodes(1, 2)
    type(rdma_halo_t) :: halo, like
    ids = 2_c_int64_t**40 + [me, right]
    call rdma_halo_create_index(ctx, ids, 1, x, halo, width=2)
    x = reshape([series(me, 2), series(-1, 2)], [2, 2])
    call rdma_halo_exchange(halo, x)
    call expect(all(x(:, 2) == series(right, 2)), "ghosts by id")
    call rdma_halo_set_op(halo, RDMA_OP_SUM)
    call rdma_halo_exchange(halo, x)
    call expect(all(x(:, 1) == 2 * series(me, 2)), "a fold")
    call rdma_halo_exchange(halo, x(:, 1), status=status)
    call refused(RDMA_ERR_RANGE, "array 1 has 16 bytes, but the plan's field has 32")
    call rdma_halo_exchange(halo, counts, status=status)
    call refused(RDMA_ERR_ARGUMENT, "another type")
    call rdma_halo_create_like(halo, 1, counts, like)
    counts = me
    call rdma_halo_exchange(like, counts)
    call expect(counts(2) == right, "a plan like one by ids")
    call rdma_halo_exchange(like, counts(:1), status=status)
    call refused(RDMA_ERR_RANGE, "array 1 has 4 bytes, but the plan's field has 8")
    call rdma_halo_destroy(like)
    call rdma_halo_destroy(halo)

    call rdma_halo_create_index(ctx, ids, 1, words, halo)
    words = ["ab"//achar(65 + me), "---"]
    call rdma_halo_exchange(halo, words)
    call expect(words(2) == "ab"//achar(65 + right), "opaque cells")
    call rdma_halo_destroy(halo)

    nodes(1, :) = [node(-1, ids(1)), node(-1, ids(2))]
    call rdma_halo_create_shared_points(ctx, nodes%id, 0, halo)
    counts = [1, 10]
    call rdma_halo_exchange(halo, counts)
    call expect(all(counts == 11), "shared points")
    call rdma_halo_destroy(halo)
    call rdma_halo_create_shared_points(ctx, [0_c_int64_t, 1_c_int64_t], 0, halo, &
                                        flags=RDMA_HALO_SKIP_ZERO)
    call rdma_halo_exchange(halo, counts)
    call expect(all(counts == [11, 11 * nprocs]), "id 0 is left out")
    call rdma_halo_destroy(halo)

    call rdma_halo_create_index(ctx, ids, merge(3, 1, me == 0), x, halo, status=status)
    if (me == 0) then
      call refused(RDMA_ERR_ARGUMENT, "]: rdma_halo_create_index: nowned is 3")
    else
      call refused(RDMA_ERR_ARGUMENT, "rdma_halo_create_index: because of pid 0: nowned is 3")
    end if
    call passed("index plans")
  end subroutine
end module
