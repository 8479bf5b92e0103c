! Box and list plans, and plans like them.
module cells
  use checks
  implicit none
  private
  public :: test_cells

contains

  subroutine test_cells()
    call test_block()
    call test_pencils()
    call test_many_blocks()
    call test_lists()
  end subroutine

  ! Each process has 2 x 3 cells of 2 components, in an array whose bounds are global positions.
  subroutine test_block()
    real(dp), target, asynchronous :: u(2, 2 * me - 3:2 * me + 1, 3), turned(2, 3, 5), last(5, 3, 2)
    real(dp), allocatable, target, asynchronous :: all_cells(:, :, :)
    integer, target, asynchronous :: k(5, 3, 2)
    type(rdma_box_t) :: interior, whole, gathered, nothing
    type(rdma_field_t) :: field
    type(rdma_halo_t) :: halo, like
    integer :: i, j, first
    ! Sets the bounds, which gfortran multiplies even while the array is unallocated.
    allocate (all_cells(1, 1, 1))
    deallocate (all_cells)
    first = 2 * me - 1
    field = rdma_field(u(1, :, :), [1, 0], padding_lo=[1, 0])
    call rdma_field_boxes(ctx, field, [first, 1], interior, whole)
    call expect(all(whole%first(:2) == [first - 1, 1]) .and. all(whole%count(:2) == [4, 3]) .and. &
                whole%offset == 1 .and. interior%offset == 2 .and. whole%array == 1, "two boxes")
    call rdma_halo_create_boxes(ctx, 2, interior, whole, u, halo, width=2, period=[2 * nprocs, 0])
    u = -1
    do concurrent (i = first:first + 1, j = 1:3)
      u(:, i, j) = [i + 1, j]
    end do
    call rdma_halo_exchange(halo, u, all_cells)
    call expect(all(u(1, :, 2) == [-1, 2 * left + 1, 2 * me, 2 * me + 1, 2 * right]) .and. &
                all(u(2, first + 2, :) == [1, 2, 3]), "ghosts from boxes")
    call rdma_halo_set_op(halo, RDMA_OP_SUM)
    call rdma_halo_exchange(halo, u)
    call expect(all(u(2, first, :) == [2, 4, 6]), "boxes in reverse")

    call rdma_halo_exchange(halo, turned, status=status)
    call refused(RDMA_ERR_RANGE, "another shape than its boxes, whose stride(2) is 5")
    call rdma_halo_exchange(halo, last, status=status)
    call refused(RDMA_ERR_RANGE, "do not make up the plan's cell of 16 bytes")
    call rdma_halo_exchange(halo, u(:, :, :2), status=status)
    call refused(RDMA_ERR_RANGE, "array 1 has 160 bytes, but the plan needs 240")
    call rdma_halo_exchange(halo, u(:, :, 3:1:-1), status=status)
    call refused(RDMA_ERR_ARGUMENT, "not contiguous")
    call rdma_halo_exchange(halo, u, i, status=status)
    call refused(RDMA_ERR_ARGUMENT, "a status needs status=")

    call rdma_halo_create_like(halo, 2, k, like)
    call rdma_halo_destroy(halo)
    k(:, :, 1) = me
    k(:, :, 2) = -me
    call rdma_halo_exchange(like, k(:, :, 1), k(:, :, 2))
    call expect(all(k(2, :, 1) == left) .and. all(k(5, :, 2) == -right), "two fields of integers")
    call rdma_halo_exchange(like, k(:, :, 1), k(:, :2, 2), status=status)
    call refused(RDMA_ERR_RANGE, "array 2 has 40 bytes, but the plan needs 60")
    call rdma_halo_exchange(like, k(:, :, 1), u, status=status)
    call refused(RDMA_ERR_ARGUMENT, "array 2 has another type")
    call rdma_halo_exchange(like, array2=k(:, :, 2), status=status)
    call refused(RDMA_ERR_ARGUMENT, "array 2 is given, but not array 1")
    call rdma_halo_create_like(like, 1, k, halo, width=merge(0, 1, me == 0), status=status)
    call refused(RDMA_ERR_ARGUMENT, "width is 0")
    call rdma_halo_destroy(like)

    ! Only pid 0 has a target and its array, in which the two dimensions change places.
    gathered%first(1) = -1
    gathered%count(:2) = [2 * nprocs, 3]
    gathered%stride(:2) = [3, 1]
    gathered%array = 2
    if (me == 0) allocate (all_cells(2, 3, 2 * nprocs))
    call rdma_halo_create_boxes(ctx, 2, interior, pack([gathered], me == 0), u, halo, width=2)
    u(1, :, :) = me
    call rdma_halo_exchange(halo, u, all_cells)
    if (me == 0) call expect(all(all_cells(1, 3, ::2) == [(i, i = 0, nprocs - 1)]), "a gather")
    call rdma_halo_destroy(halo)

    ! An idle process may have empty boxes, and no array.
    call rdma_halo_create_boxes(ctx, 2, nothing, nothing, u, halo, narrays=0)
    call rdma_halo_exchange(halo)
    call rdma_halo_destroy(halo)

    gathered%array = merge(0, 1, me == 0)
    call rdma_halo_create_boxes(ctx, 2, interior, [whole, gathered], u, halo, status=status)
    call refused(RDMA_ERR_ARGUMENT, "targets(2)%array is 0")
    call rdma_halo_create_boxes(ctx, 1, interior, whole, u, halo, status=status)
    call refused(RDMA_ERR_ARGUMENT, "sources(1) has rank 2, but ndims is 1")
    call rdma_halo_create_boxes(ctx, 2, interior, whole, u, halo, period=[4], status=status)
    call refused(RDMA_ERR_ARGUMENT, "period must have one number for each of 2")
    call rdma_field_boxes(ctx, field, [1], interior, status=status)
    call refused(RDMA_ERR_ARGUMENT, "the field has rank 2, but first has 1")
    call passed("box plans")
  end subroutine

  subroutine test_pencils()
    complex, allocatable, target, asynchronous :: x(:, :, :), y(:, :, :)
    type(rdma_pencils_t) :: pencils
    type(rdma_box_t) :: own(3)
    type(rdma_halo_t) :: halo
    integer :: i, j, k
    pencils = rdma_pencils_t([5, 7, 2], [nprocs, 1], axis_contiguous=1)
    call rdma_pencil_boxes(ctx, pencils, me, own)
    call expect(all(own%array == [1, 2, 3]) .and. own(2)%first(2) == 1, "pencils count from 1")
    associate (j1 => int(own(1)%first(2)), nj => int(own(1)%count(2)), &
               i1 => int(own(2)%first(1)), ni => int(own(2)%count(1)))
      allocate (x(5, j1:j1 + nj - 1, 2), y(7, 2, i1:i1 + ni - 1))
      do concurrent (i = 1:5, j = j1:j1 + nj - 1, k = 1:2)
        x(i, j, k) = cmplx(10 * i + j, k)
      end do
      call rdma_halo_create_transpose(ctx, pencils, 1, 2, x, halo)
      call rdma_halo_begin(halo, x, y)
      call rdma_halo_end(halo)
      call expect(all([y] == [(((cmplx(10 * i + j, k), j = 1, 7), k = 1, 2), &
                               i = i1, i1 + ni - 1)]), "a transpose")
    end associate
    call rdma_halo_exchange(halo, y, x, status=status)
    call refused(RDMA_ERR_RANGE, "array 1 has")
    call rdma_halo_destroy(halo)

    call rdma_halo_create_transpose(ctx, pencils, merge(0, 1, me == 0), 2, x, halo, status=status)
    call refused(RDMA_ERR_ARGUMENT, "the axes are 0 and 2")
    if (me == 0) pencils%procs(2) = -1
    call rdma_halo_create_transpose(ctx, pencils, 1, 2, x, halo, status=status)
    call refused(RDMA_ERR_ARGUMENT, "and -1 columns")
    call passed("pencils")
  end subroutine

  ! A ring of blocks of one cell, far from the origin.
  subroutine test_many_blocks()
    integer, parameter :: n = 10
    integer(c_int64_t), parameter :: far = 2_c_int64_t**40
    integer, target, asynchronous :: a(0:2, n)
    real, target, asynchronous :: reals(3)
    type(rdma_box_t) :: boxes(2, n)
    type(rdma_halo_t) :: halo
    type(c_ptr) :: list(n)
    integer :: b
    do b = 1, n
      call rdma_field_boxes(ctx, rdma_field(a(:, b), 1), [far + n * me + b], boxes(1, b), &
                            boxes(2, b))
      boxes(:, b)%array = b
      a(:, b) = [-1, n * me + b - 1, -1]
    end do
    call rdma_halo_create_boxes(ctx, 1, boxes(1, :), boxes(2, :), a, halo, &
                                period=int(n * nprocs, c_int64_t))
    call rdma_halo_address(halo, n, a(:1, n), list(n), status)
    call refused(RDMA_ERR_RANGE, "array 10 has 8 bytes, but the plan needs 12")
    call rdma_halo_address(halo, n, reals, list(n), status)
    call refused(RDMA_ERR_ARGUMENT, "array 10 has another type")
    call rdma_halo_address(halo, n + 1, a(:, n), list(n), status)
    call refused(RDMA_ERR_ARGUMENT, "the plan has arrays 1 to 10")
    call rdma_halo_exchange(halo, a, status=status)
    call refused(RDMA_ERR_ARGUMENT, "pass a list of their addresses")
    do b = 1, n
      call rdma_halo_address(halo, b, a(:, b), list(b))
    end do
    call rdma_halo_exchange(halo, list)
    call expect(all(a(2, :) == modulo(a(1, :) + 1, n * nprocs)), "ten arrays")
    call rdma_halo_destroy(halo)
    call rdma_halo_create_boxes(ctx, 1, boxes(1, :), boxes(2, :), a, halo, narrays=9, status=status)
    call refused(RDMA_ERR_ARGUMENT, "sources(10)%array is 10")
    call passed("box plans with many arrays")
  end subroutine

  subroutine test_lists()
    real(dp), target, asynchronous :: x(3, 7)
    integer, target, asynchronous :: k(7), m(7)
    integer(c_int64_t) :: wide(4)
    type(rdma_list_t) :: lists(2)
    type(rdma_halo_t) :: halo, like
    lists = [rdma_list_t(left, 1, 2, receive_tag=1), rdma_list_t(right, 2, 1, send_tag=1)]
    call rdma_halo_create_lists(ctx, lists, [1, 2, 1], [3, 4, 5], x, halo, width=3)
    x = reshape(series(me, 21), shape(x))
    call rdma_halo_exchange(halo, x(:, :5))
    call expect(all([x(:, 4), x(:, 3)] == series(left, 6)) .and. &
                all(x(:, 5) == series(right, 3)), "lists")

    wide = [2, 0, 7, 0]
    call rdma_halo_set_lists(halo, [rdma_list_t(left, nsend=1), rdma_list_t(right, nreceive=1)], &
                             wide(1), wide(3:3))
    call rdma_halo_exchange(halo, x(:, :5), status=status)
    call refused(RDMA_ERR_RANGE, "array 1 has 120 bytes, but the plan needs 168")

    ! Only one process is wrong, and all keep their lists.
    call rdma_halo_set_lists(halo, lists, [1, merge(0, 2, me == 0), 1], [3, 4, 5], status)
    call refused(RDMA_ERR_ARGUMENT, "send(2) is 0, but positions start at 1")
    call rdma_halo_set_lists(halo, lists, [1, 2, 1], wide(::2), status)
    call refused(RDMA_ERR_RANGE, "receive has 2 positions, but the lists' nreceive add up to 3")
    call rdma_halo_create_lists(ctx, lists, x(:, 1), [3, 4, 5], x, like, status=status)
    call refused(RDMA_ERR_ARGUMENT, "send must be integers")
    call rdma_halo_create_lists(ctx, rdma_list_t(me, -1, 0), wide, wide, x, like, status=status)
    call refused(RDMA_ERR_ARGUMENT, "lists(1) sends -1 cells")
    call rdma_halo_exchange(halo, x)
    call expect(all([x(:, 1) - 100000 * (me - right), x(:, 7)] == series(right, 6)), "new lists")

    call rdma_halo_create_like(halo, 2, k, like)
    call rdma_halo_set_op(like, RDMA_OP_SUM)
    k = me
    m = 1
    call rdma_halo_exchange(like, k, m)
    call expect(k(2) == me + left .and. all(m == [1, 2, 1, 1, 1, 1, 1]), "lists in reverse")
    call rdma_halo_destroy(like)

    call rdma_halo_set_lists(halo, lists(:0), k(:0), k(:0))
    call rdma_halo_exchange(halo, x(:, :0))
    call rdma_halo_destroy(halo)
    call passed("list plans")
  end subroutine
end module
