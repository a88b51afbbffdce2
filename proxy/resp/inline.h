#ifndef KEYCAP_RESP_INLINE_H
#define KEYCAP_RESP_INLINE_H

#include "keycap/buffer.h"

/* Writes a typed line as a RESP request. Returns its arguments, or -1 for unbalanced quotes. */
int64_t inline_to_request(struct span line, struct text *out);

#endif
