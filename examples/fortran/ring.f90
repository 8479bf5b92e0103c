! Each process sends its pid to the next one around a ring.
program ring
  use rdma
  implicit none
  type(rdma_t) :: ctx
  integer :: pid, nprocs
  integer, target, asynchronous :: received ! it changes in a call that does not name it

  call rdma_init(ctx) ! Starts MPI too. Without a status, a call that fails stops the program.
  pid = rdma_pid(ctx)
  nprocs = rdma_nprocs(ctx)

  received = -1
  call rdma_register_global(ctx, received)

  ! Our own "received" names the next process's. The value lands in the fence.
  call rdma_put(ctx, pid, modulo(pid + 1, nprocs), received)
  call rdma_fence(ctx)

  print "(3(a, i0))", "pid ", pid, " of ", nprocs, " received ", received
  if (received /= modulo(pid - 1, nprocs)) error stop "wrong"
  call rdma_finalize(ctx)
end program
