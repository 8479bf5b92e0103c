/* The compiler's descriptors of arguments. configure tests this header against real ones. */
#ifndef RDMAI_FORTRAN_DESCRIPTOR_H
#define RDMAI_FORTRAN_DESCRIPTOR_H

#include <ISO_Fortran_binding.h>
#include <stdbool.h>
#include <string.h>

#ifdef FORTRAN_ISO_NAMESPACE_

/* flang calls type(c_ptr) a struct. Behind the dimensions, its descriptor points to one of these,
 * which begins with two more descriptors. */
struct flang_type {
    CFI_CDESC_T(1) bindings;
    void *bindings_addendum[2];
    const char *name;
    size_t name_length;
};

static inline bool is_c_ptr(const CFI_cdesc_t *argument)
{
    static const char name[] = "__builtin_c_ptr";
    const int has_addendum = 1;
    const struct flang_type *type = NULL;
    if (argument->type == CFI_type_struct && argument->extra & has_addendum)
        memcpy(&type, &argument->dim[argument->rank], sizeof(void *));
    return argument->type == CFI_type_cptr ||
           (type && type->name_length == strlen(name) && !memcmp(type->name, name, strlen(name)));
}

#else

static inline bool is_c_ptr(const CFI_cdesc_t *argument)
{
    return argument->type == CFI_type_cptr;
}

#endif

#endif
