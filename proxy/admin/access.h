/* Who may use the admin address, and what its page may do. */
#ifndef KEYCAP_ADMIN_ACCESS_H
#define KEYCAP_ADMIN_ACCESS_H

#include "keycap/buffer.h"

/* Both take a header's value, which may be NULL. */
bool access_has_token(const char *authorization, const char *token);
bool access_host_is_local(const char *host);

/* Allows the page's own script and style, and nothing else. Ends in a NUL. */
void write_content_policy(struct text *out, const char *page);

#endif
