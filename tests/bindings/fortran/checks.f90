! What the Fortran tests share. A failed check stops the job.
module checks
  use, intrinsic :: iso_c_binding
  use rdma
  implicit none

  integer, parameter :: dp = c_double
  type(rdma_t) :: ctx
  integer :: me, nprocs, left, right
  integer :: status = -1

contains

  subroutine find_neighbours()
    me = rdma_pid(ctx)
    nprocs = rdma_nprocs(ctx)
    left = modulo(me - 1, nprocs)
    right = modulo(me + 1, nprocs)
  end subroutine

  subroutine expect(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (condition) return
    print "(a, i0, 2a)", "pid ", me, " failed: ", what
    error stop 2
  end subroutine

  ! Checks the latest status, and the message of ctx or else the one that has no context.
  subroutine refused(expected, words, alone)
    integer, intent(in) :: expected
    character(*), intent(in) :: words
    logical, intent(in), optional :: alone
    character(:), allocatable :: message
    if (present(alone)) then
      message = rdma_last_error()
    else
      message = rdma_last_error(ctx)
    end if
    call expect(status == expected .and. index(message, words) > 0, &
                "'"//words//"', not "//rdma_strerror(status)//": "//message)
    status = -1
  end subroutine

  ! Numbers that tell the process and the position.
  pure function series(pid, n)
    integer, intent(in) :: pid, n
    real(dp) :: series(n)
    integer :: i
    series = [(100000 * (pid + 1) + i, i = 1, n)]
  end function

  subroutine passed(name)
    character(*), intent(in) :: name
    call rdma_fence(ctx)
    if (me == 0) print "(2a)", "passed: ", name
  end subroutine
end module
