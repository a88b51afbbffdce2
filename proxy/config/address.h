#ifndef KEYCAP_CONFIG_ADDRESS_H
#define KEYCAP_CONFIG_ADDRESS_H

#include "keycap/config.h"

/* Reads HOST:PORT, [IPV6]:PORT or unix:PATH. Returns NULL, and the caller then frees
 * `address->host`; or what is wrong, as the end of a sentence about the text. */
const char *config_parse_address(const char *text, struct address *address);

/* Goes by the spelling: localhost, 127.x.y.z or ::1. */
bool config_host_is_loopback(const char *host);

/* Compares spellings, and resolves nothing. */
bool config_same_address(const struct address *a, const struct address *b);

#endif
