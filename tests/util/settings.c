/* Settings as users type them: values, and names. */
#include "job/spelling.h"

#include "support/harness.h"

#include <fenv.h>
#include <stdio.h>
#include <unistd.h>

#define REFUSE (-1)

START_TEST(values_are_read_as_meant_or_refused)
{
    static const struct {
        enum setting setting;
        double value;
        const char *texts[20];
    } rows[] = {
        {SETTING_TIMEOUT,
         30,
         {"30", " 3.0E1\r\n", "30s", "30 S", "\"30 sec\"\r", "' 30 seconds '", ".5min", "30000ms"}},
        {SETTING_TIMEOUT, 5400, {"1.5h", "90m", "90 Minutes", "1h30m", "1 hour 30 min"}},
        {SETTING_TIMEOUT, 0.5, {"500ms", "500 msec", "500000us"}},
        {SETTING_TIMEOUT, 0, {"", "\"\"", "0", "0s", "OFF", "no", "false", "none"}},
        {SETTING_TIMEOUT,
         REFUSE,
         {"1 2", "-1", "-1s", "nan", "inf", "0x10", "1,5", "1e10", "1e9h", ".", "of", "s", "5 mo",
          "1m30", "1m -5s", "5:00", "true", "\"30", "\"30'"}},
        {SETTING_CHECK, SWITCH_ON, {"1", "on", "True", "YES", "y", "\"true\"\r", "enabled"}},
        {SETTING_SINGLE_COPY, SWITCH_OFF, {"0", "oFF ", "False", "no", "'n'"}},
        {SETTING_SINGLE_COPY, SWITCH_ON, {" "}},
        {SETTING_CHECK, REFUSE, {"2", "1s", "tru", "yes no", "\""}},
        {SETTING_TRACE, 0, {"off", "No", "false", "0", "none", "\"off\"\r"}},
        {SETTING_DEVICE_LIBRARY, REFUSE, {"on"}},
        {SETTING_DEVICE_BACKEND, BACKEND_NONE, {"none", "off"}},
        {SETTING_DENSE_MAX, REFUSE, {"1.5", "4s", "yes"}},
        {SETTING_TRANSPORT, REFUSE, {"1", "off", "rma msg"}},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (const char *const *text = rows[i].texts; *text; text++) {
            double value = 0;
            if (!rdmai_setting_parse(rows[i].setting, *text, &value))
                value = REFUSE;
            EXPECT(value == rows[i].value, "%s=%s gives %g",
                   rdmai_setting_rules[rows[i].setting].name, *text, value);
        }
    }
}
END_TEST

START_TEST(no_value_raises_a_floating_point_exception)
{
    double value = 0;
    feclearexcept(FE_ALL_EXCEPT);
    ck_assert(!rdmai_setting_parse(SETTING_TIMEOUT, "1e999", &value));
    ck_assert(!rdmai_setting_parse(SETTING_TIMEOUT, "1e308d", &value));
    ck_assert(rdmai_setting_parse(SETTING_TIMEOUT, "1e-999", &value));
    ck_assert_int_eq(fetestexcept(FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID), 0);
}
END_TEST

/* In an empty directory, `value` gives this pid the file `expected` with its pid, and no other. */
static void expect_trace(const char *value, const char *expected)
{
    char directory[] = "/tmp/rdma-trace-XXXXXX", path[64];
    char *before = getcwd(NULL, 0);
    ck_assert(before && mkdtemp(directory) && chdir(directory) == 0);
    rdma_t *created;
    setenv("RDMA_TRACE", value, 1);
    OK(rdma_init(MPI_COMM_WORLD, &created));
    OK(rdma_finalize(created));
    unsetenv("RDMA_TRACE");
    if (expected) {
        snprintf(path, sizeof path, "%s%d.json", expected, me);
        EXPECT(unlink(path) == 0, "RDMA_TRACE=%s did not write %s", value, path);
    }
    EXPECT(chdir(before) == 0 && rmdir(directory) == 0, "RDMA_TRACE=%s left a file", value);
    free(before);
}

START_TEST(a_word_for_on_or_off_names_no_trace)
{
    expect_trace("off", NULL);
    expect_trace("0", NULL);
    expect_trace("on", "rdma-trace-");
    expect_trace("\"off.json\"\r", "off.");
}
END_TEST

START_TEST(only_near_names_are_taken_for_ours)
{
    static const char *const rows[SETTING_COUNT + 1][24] = {
        [SETTING_TIMEOUT] = {"RDMA_TIMOUT=5", "rdma_timeout", "RDMA_TIME_OUT", "RDMATIMEOUT",
                             "RDMA-TIMEOUT", "RDMA_TIMEOUT =5", "RMDA_TIMEOUT", "RDMA_TIEMOUTS",
                             "\xef\xbb\xbfRDMA_TIMEOUT"},
        [SETTING_STATS] = {"RDMA_STAT", "LIB_RDMA_STATS"},
        [SETTING_CHECK] = {"LIBRDMA_CHECK", "RDMA_CHECKS", "RDMA_CHEKC"},
        [SETTING_ON_ERROR] = {"RDMA_ONERROR"},
        [SETTING_DEVICE_IPC] = {"RDMA_DEVICE_ICP"},
        [SETTING_COUNT] = {"RDMA_TIMEOUT=RDMA_TIMOUT",
                           "RDMA_DEVICE_MPI",
                           "RDMAV_FORK_SAFE",
                           "RDMAV_TIMEOUT",
                           "RDMACM_TIMEOUT",
                           "LIBRDMACM_TRACE",
                           "RDMA_CM_TIMEOUT",
                           "RDMA_CORE_ROOT",
                           "RDMA_DEVICE",
                           "RDMA_DEVICE_ID",
                           "RDMA_DEVICE_IP",
                           "RDMA_DEVICE_MTU",
                           "RDMA_STATUS",
                           "XDMA_TRACE",
                           "UCX_RDMA_TIMEOUT",
                           "RDMA_ROOT",
                           "rdma_DIR",
                           "RDMA_CFLAGS",
                           "RDMA",
                           "LIB",
                           "=",
                           "RDMA_TIMEOUT_OF_SOME_OTHER_PROGRAM_WITH_LONG_NAMES"},
    };
    for (enum setting setting = 0; setting <= SETTING_COUNT; setting++) {
        for (const char *const *name = rows[setting]; *name; name++)
            EXPECT(rdmai_setting_meant(*name) == setting, "%s is misjudged", *name);
    }
}
END_TEST

/* Counts the lines of the whole job that have `words`, while each process opens a context alone,
 * then two with all, and then one alone again. Only some processes `have` the variable. */
static int count_lines(const char *name, bool have, const char *words)
{
    const MPI_Comm comms[] = {MPI_COMM_SELF, MPI_COMM_WORLD, MPI_COMM_WORLD, MPI_COMM_SELF};
    FILE *said = tmpfile();
    const int saved = dup(STDERR_FILENO);
    ck_assert(said && saved >= 0 && dup2(fileno(said), STDERR_FILENO) >= 0);
    if (have)
        setenv(name, "1", 1);
    for (size_t i = 0; i < COUNT_OF(comms); i++) {
        rdma_t *created;
        OK(rdma_init(comms[i], &created));
        OK(rdma_finalize(created));
    }
    unsetenv(name);
    dup2(saved, STDERR_FILENO);
    close(saved);

    int count = 0;
    rewind(said);
    for (char line[1024]; fgets(line, sizeof line, said);)
        count += strstr(line, words) != NULL;
    fclose(said);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return count;
}

START_TEST(a_misspelled_name_gets_one_line_in_a_job)
{
    ck_assert_int_eq(
        count_lines("RDMA_TIMOUT", true,
                    "\"RDMA_TIMOUT\" is no setting, and is ignored; did you mean RDMA_TIMEOUT?"),
        1);
    ck_assert_int_eq(count_lines("rdma\033stats", me == nprocs - 1, "\"rdma stats\""), 1);
    setenv("RDMA_ON_ERROR", "silent", 1);
    ck_assert_int_eq(count_lines("RDMA_CHEK", true, "RDMA_CHEK"), 0);
    setenv("RDMA_ON_ERROR", "abort", 1);
    ck_assert_int_eq(count_lines("RDMA_TRAEC", true, "RDMA_TRAEC"), 1);
    unsetenv("RDMA_ON_ERROR");
}
END_TEST

GROUP("settings", SETUP_MPI, &values_are_read_as_meant_or_refused,
      &no_value_raises_a_floating_point_exception, &a_word_for_on_or_off_names_no_trace,
      &only_near_names_are_taken_for_ours, &a_misspelled_name_gets_one_line_in_a_job);
