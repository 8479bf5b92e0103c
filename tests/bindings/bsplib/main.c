#include "cases.h"

int main(int argc, char **argv)
{
    const char *name = argc == 2 ? argv[1] : "";
    if (strcmp(name, "semantics") == 0) {
        bsp_begin(bsp_nprocs());
        check_rules();
        check_model();
        bsp_end();
        printf("passed on %d\n", bsp_nprocs());
    } else if (!run_life(name) && !run_misuse(name)) {
        fprintf(stderr, "%s: there is no case '%s'\n", argv[0], name);
        return 2;
    }
    return 0;
}
