! Each line that ends in "! no" must be refused by the compiler, and no other.
subroutine temporaries(ctx, halo, a, b)
  use rdma
  implicit none
  type(rdma_t) :: ctx
  type(rdma_halo_t) :: halo
  type(rdma_exact_t) :: sum
  real, target, asynchronous :: a(100), b(100)
  call rdma_put(ctx, a(::2), 0, b)
  call rdma_put_copy(ctx, 2 * a, 0, b)
  call rdma_put(ctx, 2 * a, 0, b)
  call rdma_put(ctx, a, 0, 2 * b) ! no
  call rdma_get(ctx, 0, b, a([3, 1, 2])) ! no
  call rdma_accumulate(ctx, abs(a), 0, b, RDMA_OP_SUM)
  call rdma_accumulate(ctx, a, 0, b) ! no
  call rdma_register_global(ctx, (a)) ! no
  call rdma_halo_begin(halo, a + b) ! no
  call rdma_halo_swap_begin(halo, a, a, b, 2 * b) ! no
  call rdma_fence(halo) ! no
  call rdma_allreduce(ctx, 2 * a, b, RDMA_OP_SUM)
  call rdma_allreduce(ctx, a, 2 * b, RDMA_OP_SUM) ! no
  call rdma_broadcast(ctx, a, (b), 0) ! no
  call rdma_fetch_op(ctx, 1.0, 0, a(1), 0.0, RDMA_OP_SUM) ! no
  call rdma_get_indexed(ctx, a, [2, 1], b([1, 2])) ! no
  call rdma_exact_add(sum, a) ! no
  call rdma_allreduce_exact(ctx, sum, 0d0) ! no
end subroutine
