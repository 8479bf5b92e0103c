/* Attaches as a profiler does, and prints the NVTX calls that it gets. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int NVTX_API push(const char *name)
{
    return fprintf(stderr, "push %s\n", name) < 0;
}

static int NVTX_API pop(void)
{
    return fputs("pop\n", stderr) < 0;
}

static void NVTX_API name_thread(uint32_t thread, const char *name)
{
    (void)thread;
    fprintf(stderr, "thread %s\n", name);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find_table);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find_table)
{
    const NvtxExportTableCallbacks *callbacks = find_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size))
        return 0;
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    *table[NVTX_CBID_CORE_NameOsThreadA] = (NvtxFunctionPointer)name_thread;
    return 1;
}
