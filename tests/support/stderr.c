#include "stderr.h"

#include "harness.h"

#include <stdio.h>
#include <unistd.h>

static FILE *kept;
static int original;

void catch_stderr(void)
{
    kept = tmpfile();
    original = dup(STDERR_FILENO);
    ck_assert(kept && original >= 0 && dup2(fileno(kept), STDERR_FILENO) >= 0);
}

const char *caught_stderr(void)
{
    static char text[16 * KIB];
    dup2(original, STDERR_FILENO);
    close(original);
    rewind(kept);
    text[fread(text, 1, sizeof text - 1, kept)] = '\0';
    fclose(kept);
    return text;
}

int count_words(const char *text, const char *words)
{
    int count = 0;
    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}
