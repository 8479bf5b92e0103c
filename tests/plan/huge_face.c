/* A face that is larger than one MPI message may be. */
#include "support/harness.h"

#include <rdma_halo.h>

/* The library has to send it as several messages. */
START_TEST(a_face_over_1_gib)
{
    const size_t size = GIB + 3 * MIB;
    const rdma_face_t face = {
        .pid = 1 - me, .send_size = me == 0 ? size : 0, .receive_size = me == 1 ? size : 0};
    rdma_halo_t *halo;
    char *bytes;
    OK(rdma_halo_create_faces(ctx, 1, &face, 0, &halo));
    OK(rdma_halo_send_buffer(halo, 0, (void **)&bytes));
    for (size_t at = MIB - 8; me == 0 && at < size; at += MIB)
        fill(bytes + at, 8, 2, at);
    OK(rdma_halo_exchange(halo, NULL));
    OK(rdma_halo_receive_buffer(halo, 0, (void **)&bytes));
    for (size_t at = MIB - 8; me == 1 && at < size; at += MIB)
        EXPECT(is_filled(bytes + at, 8, 2, at), "offset %zu is wrong", at);
}
END_TEST

GROUP("huge-face", SETUP_CONTEXT, &a_face_over_1_gib);
