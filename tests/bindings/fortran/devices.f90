module devices
  use checks
  implicit none
  private
  public :: test_devices

contains

  subroutine test_devices()
    character(200) :: name
    integer :: count
    call rdma_device_count(count)
    if (count == 0) then
      if (me == 0) print "(a)", "skipped: there is no device"
      return
    end if
    call rdma_device_select(0)
    call rdma_device_select(rdma_device_index())
    call rdma_device_name(0, name)
    call expect(len_trim(name) > 0 .and. scan(name, c_null_char) == 0, "the device's name")
    call rdma_device_select(count, status)
    call refused(RDMA_ERR_ARGUMENT, "rdma_device_select", alone=.true.)
    call rdma_device_profiler_start()
    call test_table()
    call test_streams()
    call rdma_device_profiler_stop()
    call test_communication()
  end subroutine

  subroutine test_table()
    real(dp), target, asynchronous :: r1(6), r2(3, 2), r3(1, 3, 2), r4(1, 3, 1, 2)
    integer, target, asynchronous :: r5(2, 1, 1, 1, 2)
    type(c_ptr) :: d1, d2, d3, d4, d5, inside
    r1 = series(me, 6)
    call rdma_device_map(r1, d1)
    call rdma_device_map(r2, d2)
    call rdma_device_map(r3)
    call rdma_device_lookup(r3, d3)
    call rdma_device_map(r4, d4)
    call rdma_device_copy(d1, r1)
    call rdma_device_copy(d2, d1, c_sizeof(r1))
    call rdma_device_copy(d3, d2, c_sizeof(r1))
    call rdma_device_copy(d4, d3, c_sizeof(r1))
    call rdma_device_copy(r4, d4)
    call expect(all([r4] == r1), "through twins of ranks 1 to 4")
    call rdma_device_lookup(r2(2, 2), inside)
    call rdma_device_copy(r3(1, 1, 1), inside)
    call expect(r3(1, 1, 1) == r1(5), "the twin of an element")
    call rdma_device_copy(d2, d1, status=status)
    call refused(RDMA_ERR_ARGUMENT, "bytes=", alone=.true.)
    call rdma_device_map(r5(1, :, :, :, :), status=status)
    call refused(RDMA_ERR_ARGUMENT, "not contiguous", alone=.true.)

    call rdma_device_alloc(c_sizeof(r5), d5)
    call rdma_device_associate(r5, d5)
    call expect(logical(rdma_device_is_associated(r5(2, 1, 1, 1, 2))), "associated")
    call rdma_device_fill(d5, 255, c_sizeof(r5))
    call rdma_device_copy(r5, d5)
    call expect(all(r5 == -1), "fill")
    call rdma_device_deassociate(r5)
    call rdma_device_free(d5)
    call rdma_device_unmap(r1)
    call rdma_device_unmap(r2)
    call rdma_device_unmap(r3)
    call rdma_device_unmap(r4)
    call expect(logical(.not. (rdma_device_is_associated(r5) .or. rdma_device_is_associated(r4))), &
                "no longer associated")
    call passed("the device table")
  end subroutine

  subroutine test_streams()
    integer, pointer, asynchronous :: pinned(:)
    type(rdma_stream_t) :: filler, reader, adopted
    type(rdma_event_t) :: filled
    type(c_ptr) :: device, host, native, again
    logical :: done
    call rdma_stream_create(filler)
    call rdma_stream_create(reader, RDMA_STREAM_NON_BLOCKING, RDMA_PRIORITY_HIGH)
    call rdma_event_create(filled)
    call rdma_device_alloc(400_c_size_t, device)
    call rdma_device_alloc_pinned(400_c_size_t, host)
    call c_f_pointer(host, pinned, [100])
    pinned = 0
    call rdma_device_fill_async(device, 255, filler, 400_c_size_t)
    call rdma_event_record(filled, filler)
    call rdma_stream_wait(reader, filled)
    call rdma_device_prefetch(pinned, RDMA_HOST, reader)
    call rdma_device_copy_async(pinned, device, reader)
    call rdma_stream_synchronize(reader)
    call rdma_event_synchronize(filled)
    call rdma_event_query(filled, done)
    call expect(done .and. all(pinned == -1), "work in the order of streams and events")

    select case (rdma_device_backend())
    case (RDMA_BACKEND_CUDA)
      call rdma_cuda_stream(filler, native)
      call rdma_cuda_adopt_stream(native, adopted)
      call rdma_cuda_stream(adopted, again)
    case (RDMA_BACKEND_HIP)
      call rdma_hip_stream(filler, native)
      call rdma_hip_adopt_stream(native, adopted)
      call rdma_hip_stream(adopted, again)
    case default
      call rdma_opencl_context(native, again)
      call rdma_opencl_adopt_context(native, again)
      call rdma_opencl_buffer(device, native)
      call rdma_opencl_adopt_buffer(native, again, status)
      call refused(RDMA_ERR_ARGUMENT, "already", alone=.true.)
      call rdma_device_alloc_managed(8_c_size_t, again, status)
      call refused(RDMA_ERR_UNSUPPORTED, "rdma_device_alloc_managed", alone=.true.)
      call rdma_opencl_queue(filler, native)
      call rdma_opencl_adopt_queue(native, adopted)
      call rdma_opencl_queue(adopted, again)
    end select
    call expect(c_associated(native, again), "the vendor's stream")
    call rdma_device_synchronize()
    call rdma_stream_destroy(adopted)
    call rdma_stream_destroy(reader)
    call rdma_stream_destroy(filler)
    call rdma_event_destroy(filled)
    call expect(.not. (c_associated(filler%handle) .or. c_associated(filled%handle)), "handles")
    call rdma_device_free(pinned)
    call rdma_device_free(device)
    call passed("streams and events")
  end subroutine

  ! The host cannot read what d points to, so this also shows that no call copies its argument.
  subroutine test_communication()
    real(dp), pointer, asynchronous :: d(:, :), loose(:, :)
    integer, pointer :: indices(:)
    type(rdma_exact_t) :: total
    real(dp), target, asynchronous :: u(3, 20), model(3, 20)
    type(rdma_stream_t) :: stream
    type(rdma_halo_t) :: halo
    type(rdma_box_t) :: interior, whole
    type(c_ptr) :: addr, twin
    call rdma_stream_create(stream)
    call rdma_set_stream(ctx, stream)
    call rdma_alloc(ctx, c_sizeof(u), addr, kind=RDMA_DEVICE)
    call c_f_pointer(addr, d, shape(u))
    u = 0
    u(1, :) = series(me, 20)
    call rdma_device_copy(d, u)
    call rdma_put(ctx, d(1, :), right, d(2, :))
    call rdma_fence(ctx)

    call rdma_halo_create(ctx, rdma_grid([nprocs, 1], [.true., .false.]), &
                          rdma_field(d, [1, 0]), halo)
    call rdma_halo_set_stream(halo, stream)
    call rdma_halo_exchange(halo, addr)
    call rdma_device_copy(u, d)
    model(1, :) = series(modulo(left - 1, nprocs), 20)
    model(2, :) = series(left, 20)
    model(3, :) = series(me, 20)
    call expect(all(u == model), "a put and an exchange on the device")
    call rdma_halo_destroy(halo)

    call rdma_field_boxes(ctx, rdma_field(d, [1, 0]), [me, 1], interior, whole)
    call rdma_halo_create_boxes(ctx, 2, interior, whole, d, halo, period=[nprocs, 0])
    u = 0
    u(2, :) = model(2, :)
    call rdma_device_copy(d, u)
    call rdma_halo_exchange(halo, d)
    call rdma_device_copy(u, d)
    call expect(all(u == model), "a box plan on the device")
    call rdma_halo_destroy(halo)
    call rdma_halo_create_lists(ctx, rdma_list_t(me, 1, 1), [1], [20], d, halo, width=3)
    call rdma_halo_exchange(halo, d)
    call rdma_device_copy(u, d)
    model(:, 20) = model(:, 1)
    call expect(all(u == model), "a list plan on the device")
    call c_f_pointer(addr, indices, [1])
    call rdma_halo_set_lists(halo, rdma_list_t(me, 1, 1), indices, [20], status)
    call refused(RDMA_ERR_ARGUMENT, "send is device memory")
    call rdma_halo_destroy(halo)

    ! Device memory in no region is no temporary, and the host could not copy it.
    call rdma_device_alloc(c_sizeof(u), twin)
    call c_f_pointer(twin, loose, shape(u))
    call rdma_device_copy(loose, u)
    call rdma_put(ctx, loose, me, d)
    call rdma_put(ctx, loose(1, :), me, d(2, :))
    call rdma_accumulate(ctx, loose, me, d, RDMA_OP_SUM)
    call rdma_fence(ctx)
    call rdma_device_copy(u, d)
    call expect(all(u(::2, :) == 2 * model(::2, :)) .and. &
                all(u(2, :) == model(1, :) + model(2, :)), "device sources in no region")

    call rdma_allreduce(ctx, loose(:, 1), d(:, 1), RDMA_OP_MAX)
    call rdma_fence(ctx)
    call rdma_device_copy(u, d)
    call expect(all(u(:, 1) == maxval(series(nprocs - 1, 1))), "a collective on the device")
    call rdma_allreduce(ctx, loose(1, :3), d(:, 1), RDMA_OP_MAX, status)
    call refused(RDMA_ERR_ARGUMENT, "src is a section of device memory with gaps")
    call rdma_exact_add(total, d(:, 1))
    call expect(rdma_exact_value(total) == sum(u(:, 1)), "an exact sum on the device")
    call rdma_exact_add(total, d(1, :), status)
    call refused(RDMA_ERR_ARGUMENT, "x is a section of device memory with gaps", alone=.true.)
    call c_f_pointer(twin, indices, [2])
    call rdma_get_indexed(ctx, d, indices, u, status=status)
    call refused(RDMA_ERR_ARGUMENT, "indices is device memory")
    call rdma_device_free(twin)
    call rdma_free(ctx, addr)

    call rdma_halo_create_faces(ctx, [rdma_face_t(me, 8, 8)], halo, RDMA_HALO_DEVICE)
    call rdma_halo_send_buffer(halo, 1, addr)
    call rdma_device_fill(addr, 0, 8_c_size_t) ! refused for host memory
    call rdma_halo_destroy(halo)
    call rdma_set_stream(ctx)
    call rdma_stream_destroy(stream)
    call passed("device arrays in transfers and plans")
  end subroutine
end module
