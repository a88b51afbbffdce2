#ifndef KEYCAP_CONFIG_ALLOCATED_H
#define KEYCAP_CONFIG_ALLOCATED_H

#include <stdio.h>
#include <stdlib.h>

/* Returns an allocation's result. A process that cannot hold its configuration cannot start. */
static inline void *allocated(void *memory) {
    if (memory == NULL) {
        fputs("keycap: out of memory while loading the configuration\n", stderr);
        abort();
    }
    return memory;
}

#endif
