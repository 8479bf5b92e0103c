/* What a process writes to stderr. */
#ifndef TESTS_STDERR_H
#define TESTS_STDERR_H

/* From the first call, the text is kept back. The second gives it, until its next call. */
void catch_stderr(void);
const char *caught_stderr(void);

int count_words(const char *text, const char *words);

#endif
