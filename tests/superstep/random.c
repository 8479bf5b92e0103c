/* Random supersteps give the bytes that the sequential model predicts. */
#include "support/model.h"

START_TEST(random_supersteps_match_the_model)
{
    run_model(NULL, nprocs <= 3 ? 400 : 120);
}
END_TEST

GROUP("random-supersteps", SETUP_CONTEXT, &random_supersteps_match_the_model);
