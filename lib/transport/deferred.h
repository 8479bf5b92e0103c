/* Use descriptors.h. */
#ifndef RDMAI_TRANSPORT_DEFERRED_H
#define RDMAI_TRANSPORT_DEFERRED_H

#include "transport/descriptors.h"

#endif
