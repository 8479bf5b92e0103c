/* How a message lists many pids. */
#include "util/pids.h"

#include "support/harness.h"

static bool is_even(void *data, int pid)
{
    (void)data;
    return pid % 2 == 0;
}

START_TEST(a_long_list_of_pids_is_cut_short)
{
    const struct pid_list list = rdmai_list_pids(1000000, is_even, NULL);
    ck_assert_int_eq(list.count, 500000);
    ck_assert_ptr_nonnull(strstr(list.text, "pids 0, 2, 4, "));
    ck_assert_ptr_nonnull(strstr(list.text, ", 38 and 499980 more"));
    ck_assert_str_eq(rdmai_list_pids(2, is_even, NULL).text, "pid 0");
}
END_TEST

GROUP("pid-lists", SETUP_NOTHING, &a_long_list_of_pids_is_cut_short);

JOBS()
{
    plain("pid-lists", "alone", "", QUICK);
}
