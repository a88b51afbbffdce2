/* Lua for Redis, and what Redis makes of it. */
#ifndef KEYCAP_SCRIPT_H
#define KEYCAP_SCRIPT_H

#include "keycap/buffer.h"

struct definition {
    const char *name;
    const char *value; /* NULL for not defined */
};

/* Appends Lua source without its comments and spare blanks. A section between the lines
 * "-- if NAME" and "-- end" is kept only if NAME is defined, and each defined NAME is replaced. */
void script_write(struct text *out, const char *source, const struct definition *definitions,
                  size_t count);

/* The reply of a command that a script ran, as it would have been outside. */
struct span reply_out_of_script(struct span reply);
/* Whether that reply says that the user may not run the command, or that it has been renamed. */
bool reply_is_denial_in_script(struct span reply);

#endif
