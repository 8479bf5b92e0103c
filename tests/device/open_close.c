/* The two ends of a run on a device. */
#include "support/application.h"

START_TEST(there_is_a_device)
{
    app_free(APP_DEVICE, app_alloc(APP_DEVICE, 1));
}
END_TEST

/* Ends every job that uses a device. The stand-in then reports what is still held, at exit. */
START_TEST(the_layer_closes)
{
    app_finish();
    OK(rdma_device_finalize());
}
END_TEST

GROUP("device-open", SETUP_MPI, &there_is_a_device);

GROUP("device-close", SETUP_MPI, &the_layer_closes);
