/* Counts the primes below n with the sieve of Eratosthenes, in BSPlib as the textbooks write it.
 *
 *     bsp-sieve [N]
 *
 * The numbers are distributed in blocks. Process 0 finds the primes up to the square root of n and
 * sends them to all; each process then crosses out their multiples in its block. */
#include <bsp.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST 1000000000L

/* The sequential part runs on process 0 alone, so only there do these have their values. */
static int P;
static long n, answer;

static void *allocate(long count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        bsp_abort("bsp-sieve: out of memory\n");
    return memory;
}

/* Entry i tells whether i is composite, for i from 2 to below the limit. */
static char *sequential_sieve(long limit)
{
    char *composite = allocate(limit, 1);
    for (long k = 2; k * k < limit; k++)
        for (long i = k * k; !composite[k] && i < limit; i += k)
            composite[i] = 1;
    return composite;
}

static void send_small_primes(int p)
{
    long root = 0;
    while (root * root < n)
        root++;
    char *composite = sequential_sieve(root);
    for (long k = 2; k < root; k++)
        for (int t = 0; !composite[k] && t < p; t++)
            bsp_send(t, NULL, &k, sizeof k);
    free(composite);
}

/* Counts the primes from first to below end, with the small primes that are in the queue. */
static long sieve_block(long first, long end)
{
    char *composite = allocate(end - first, 1);
    bsp_nprocs_t messages;
    bsp_size_t bytes;
    for (bsp_qsize(&messages, &bytes); messages > 0; messages--) {
        long k;
        bsp_move(&k, sizeof k);
        for (long i = k * k > first ? k * k : (first + k - 1) / k * k; i < end; i += k)
            composite[i - first] = 1;
    }
    long count = 0;
    for (long i = first; i < end; i++)
        count += i >= 2 && !composite[i - first];
    free(composite);
    return count;
}

static void bspsieve(void)
{
    bsp_begin(P);
    const int p = bsp_nprocs();
    const int s = bsp_pid();

    /* Superstep 0: register. */
    long *counts = allocate(p, sizeof *counts);
    bsp_push_reg(&n, sizeof n);
    bsp_push_reg(counts, p * (int)sizeof *counts);
    bsp_sync();

    /* Superstep 1: all learn n and the small primes. */
    bsp_get(0, &n, 0, &n, sizeof n);
    if (s == 0)
        send_small_primes(p);
    bsp_sync();

    /* Superstep 2: sieve, and report to process 0. */
    const long count =
        sieve_block((long)((long long)n * s / p), (long)((long long)n * (s + 1) / p));
    bsp_put(0, &count, counts, s * (int)sizeof count, sizeof count);
    bsp_pop_reg(counts);
    bsp_pop_reg(&n);
    bsp_sync();

    for (int t = 0; t < p; t++)
        answer += counts[t];
    free(counts);
    bsp_end();
}

int main(int argc, char **argv)
{
    bsp_init(bspsieve, argc, argv);

    char *rest = "";
    n = argc > 1 ? strtol(argv[1], &rest, 10) : 1000000;
    if (argc > 2 || *rest || n < 1 || n > MOST) {
        fprintf(stderr, "usage: bsp-sieve [N], with a whole number N from 1 to %ld\n", MOST);
        return EXIT_FAILURE;
    }
    P = bsp_nprocs();
    bspsieve();

    long expected = 0;
    char *composite = sequential_sieve(n);
    for (long i = 2; i < n; i++)
        expected += !composite[i];
    free(composite);
    printf("%ld primes below %ld on %d process%s: %s\n", answer, n, P, P == 1 ? "" : "es",
           answer == expected ? "correct" : "WRONG");
    return answer == expected ? EXIT_SUCCESS : EXIT_FAILURE;
}
