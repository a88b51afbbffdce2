/* Redis Cluster's hash slots. */
#include "keycap/command.h"

#include <inttypes.h>
#include <stdlib.h>

enum { POLYNOMIAL = 0x1021, STRIDE = 4 };

/* crc_tables[n][byte] is the CRC16 of that byte followed by n zero bytes. */
static uint16_t crc_tables[STRIDE][256];
static uint64_t scratch_salt;

static inline uint16_t crc_step(uint16_t crc, unsigned char byte) {
    return (uint16_t)(crc << 8 ^ crc_tables[0][crc >> 8 ^ byte]);
}

__attribute__((constructor)) static void prepare(void) {
    for (unsigned byte = 0; byte < 256; byte++) {
        unsigned crc = byte << 8;
        for (int bit = 0; bit < 8; bit++)
            crc = crc & 0x8000 ? crc << 1 ^ POLYNOMIAL : crc << 1;
        crc_tables[0][byte] = (uint16_t)crc;
    }
    for (int n = 1; n < STRIDE; n++) {
        for (unsigned byte = 0; byte < 256; byte++)
            crc_tables[n][byte] = crc_step(crc_tables[n - 1][byte], 0);
    }
    arc4random_buf(&scratch_salt, sizeof scratch_salt);
}

uint16_t crc16_extend(uint16_t crc, struct span bytes) {
    const unsigned char *at = (const unsigned char *)bytes.data;
    const unsigned char *end = at + bytes.len;
    for (; end - at >= STRIDE; at += STRIDE)
        crc = crc_tables[3][crc >> 8 ^ at[0]] ^ crc_tables[2][(crc & 255) ^ at[1]] ^
              crc_tables[1][at[2]] ^ crc_tables[0][at[3]];
    for (; at < end; at++)
        crc = crc_step(crc, *at);
    return crc;
}

uint16_t key_slot(struct span key) {
    const char *open = memchr(key.data, '{', key.len);
    const char *close = open ? memchr(open, '}', key.len - (size_t)(open - key.data)) : NULL;
    if (close && close > open + 1)
        key = (struct span){open + 1, (size_t)(close - open - 1)};
    return crc16_extend(0, key) % SLOTS;
}

uint16_t crc16_rewind(uint16_t crc) {
    for (int bit = 0; bit < 16; bit++)
        crc = (uint16_t)(crc & 1 ? (crc ^ POLYNOMIAL) >> 1 | 0x8000 : crc >> 1);
    return crc;
}

/* CRC16 is linear, so two last bytes can steer a name without a hash tag to any slot. */
void write_scratch_name(struct text *out, struct span key) {
    size_t start = text_slice(out).bytes.len;
    uint16_t slot = key_slot(key);
    text_append(out, key);
    text_printf(out, ":keycap-scratch:%016" PRIx64 ":", scratch_salt);
    for (;; text_append(out, SPAN("-"))) {
        uint16_t steer =
            crc16_extend(0, span_from(text_slice(out).bytes, start)) ^ crc16_rewind(slot);
        char suffix[] = {(char)(steer >> 8), (char)steer};
        if (!memchr(suffix, '}', sizeof suffix)) {
            text_append(out, (struct span){suffix, sizeof suffix});
            return;
        }
    }
}
