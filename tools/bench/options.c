#include "options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Past every character, so that optopt tells a short option from a long one. */
enum { OPTION_CSV = 256, OPTION_HELP, OPTION_ONLY, OPTION_SECONDS };

static void complain(struct options *options, const char *word, const char *problem)
{
    if (!options->complaint[0])
        (void)snprintf(options->complaint, sizeof options->complaint, "'%.80s' %s", word, problem);
}

static void parse_seconds(struct options *options, const char *text)
{
    char *end = NULL;
    options->seconds = strtod(text, &end);
    if (*end || !(options->seconds > 0 && options->seconds <= 86400))
        complain(options, text, "is no value for --seconds: give more than 0 and at most 86400");
}

static void reject(struct options *options, const char *word)
{
    char letter[] = {'-', (char)optopt, '\0'};
    if (optopt >= OPTION_CSV)
        complain(options, word, "has a value, but the option takes none");
    else
        complain(options, optopt ? letter : word, "is not an option");
}

void options_parse(struct options *options, int argc, char **argv)
{
    static const struct option known[] = {{"csv", no_argument, NULL, OPTION_CSV},
                                          {"help", no_argument, NULL, OPTION_HELP},
                                          {"only", required_argument, NULL, OPTION_ONLY},
                                          {"seconds", required_argument, NULL, OPTION_SECONDS},
                                          {NULL, 0, NULL, 0}};
    *options = (struct options){.table = "supersteps", .only = ""};
    for (int option; (option = getopt_long(argc, argv, ":", known, NULL)) != -1;) {
        switch (option) {
        case OPTION_CSV:
            options->csv = true;
            break;
        case OPTION_HELP:
            options->help = true;
            break;
        case OPTION_ONLY:
            options->only = optarg;
            break;
        case OPTION_SECONDS:
            parse_seconds(options, optarg);
            break;
        case ':':
            complain(options, argv[optind - 1], "needs a value");
            break;
        default:
            reject(options, argv[optind - 1]);
        }
    }
    if (optind < argc)
        options->table = argv[optind++];
    if (optind < argc)
        complain(options, argv[optind], "is a second table: name one at a time");
}

bool options_select(const struct options *options, const char *row)
{
    return strstr(row, options->only) != NULL;
}
