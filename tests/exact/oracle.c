/* Exact sums against MPFR. It is loaded and not linked, so that the other tests run without it. */
#include "cases.h"

#include <dlfcn.h>

#if __has_include(<mpfr.h>)

#include "support/vendor.h"

#include <float.h>
#include <math.h>
#include <mpfr.h>

#define ENOUGH_BITS 2300
#define MPFR_CALLS(X) X(mpfr_init2) X(mpfr_set_zero) X(mpfr_add_d) X(mpfr_get_d) X(mpfr_clear)

static struct {
    MPFR_CALLS(DECLARE)
} api;

static void *open_mpfr(void)
{
    return dlopen("libmpfr.so", RTLD_LAZY);
}

/* Takes the rounded value off both sums until nothing is left, and so compares every bit. */
static void compare(const struct sum_case *sample)
{
    mpfr_t expected;
    (api.mpfr_init2)(expected, ENOUGH_BITS);
    (api.mpfr_set_zero)(expected, 1);
    for (size_t i = 0; i < sample->count; i++) {
        const volatile double term = sample->y ? sample->x[i] * sample->y[i] : sample->x[i];
        EXPECT((api.mpfr_add_d)(expected, expected, term, MPFR_RNDN) == 0, "MPFR has rounded");
    }
    for (rdma_exact_t sum = sample->reference;;) {
        const double wanted = (api.mpfr_get_d)(expected, MPFR_RNDN);
        const double got = rdma_exact_value(&sum);
        EXPECT(bits_of(got) == bits_of(isnan(wanted) ? NAN : wanted), "%s: %a, not %a",
               sample->name, got, wanted);
        if (wanted == 0 || mpfr_nan_p(expected) || mpfr_inf_p(expected))
            break;
        const double part = isinf(wanted) ? copysign(DBL_MAX, -wanted) : -wanted;
        (api.mpfr_add_d)(expected, expected, part, MPFR_RNDN);
        OK(rdma_exact_add(&sum, &part, 1));
    }
    (api.mpfr_clear)(expected);
}

START_TEST(every_bit_of_a_sum_is_mpfrs)
{
    void *library = open_mpfr();
    MPFR_CALLS(BIND)
    each_case(amount(ROUNDS, 100 * ROUNDS), compare);
}
END_TEST

GROUP("exact-oracle", SETUP_NOTHING, &every_bit_of_a_sum_is_mpfrs);

#else

static void *open_mpfr(void)
{
    return NULL;
}

#endif

JOBS()
{
    skip_reason = open_mpfr() ? NULL : "MPFR and its header are not installed";
    plain("exact-oracle", "alone", "", QUICK);
}
