#ifndef KEYCAP_RDB_CHECKSUM_H
#define KEYCAP_RDB_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* Redis's CRC-64. Begin with a `sum` of 0. */
uint64_t checksum_add(uint64_t sum, const uint8_t *bytes, size_t len);

#endif
