/* The HIP face: the run-time compiler. A program's code is its source, and its log is empty. */
#include "hip_face.h"

#include <stdlib.h>

struct program {
    bool counted, compiled;
    char source[];
};

static enum result create(struct program **program, const char *source)
{
    const size_t size = strlen(source) + 1;
    *program = engine_allocate(sizeof **program + size);
    (*program)->counted = note_made(STANDIN_CODE);
    memcpy((*program)->source, source, size);
    return DONE;
}

static enum result destroy(struct program *program)
{
    note_gone(STANDIN_CODE, program->counted);
    free(program);
    return DONE;
}

static hiprtcResult compiler_code(enum result result)
{
    return result == DONE ? HIPRTC_SUCCESS : HIPRTC_ERROR_COMPILATION;
}

const char *hiprtcGetErrorString(hiprtcResult result)
{
    return result_text(result == HIPRTC_SUCCESS ? DONE : BAD_IMAGE);
}

hiprtcResult hiprtcCreateProgram(hiprtcProgram *prog, const char *src, const char *name,
                                 int numHeaders, const char **headers, const char **includeNames)
{
    (void)name, (void)numHeaders, (void)headers, (void)includeNames;
    return compiler_code(ENTER(STANDIN_OTHER, create((struct program **)prog, src)));
}

hiprtcResult hiprtcDestroyProgram(hiprtcProgram *prog)
{
    return compiler_code(ENTER(STANDIN_OTHER, destroy((struct program *)*prog)));
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram prog, int numOptions, const char **options)
{
    (void)numOptions, (void)options;
    return compiler_code(ENTER(STANDIN_MODULE, ANSWER(&((struct program *)prog)->compiled, true)));
}

hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram prog, size_t *logSizeRet)
{
    (void)prog;
    *logSizeRet = 1;
    return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetProgramLog(hiprtcProgram prog, char *log)
{
    (void)prog;
    *log = '\0';
    return HIPRTC_SUCCESS;
}

static const char *code_of(hiprtcProgram handle)
{
    const struct program *program = (struct program *)handle;
    if (!program->compiled)
        violation("the program has not been compiled");
    return program->source;
}

hiprtcResult hiprtcGetCodeSize(hiprtcProgram prog, size_t *codeSizeRet)
{
    *codeSizeRet = strlen(code_of(prog)) + 1;
    return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetCode(hiprtcProgram prog, char *code)
{
    memcpy(code, code_of(prog), strlen(code_of(prog)) + 1);
    return HIPRTC_SUCCESS;
}
