#ifndef KEYCAP_LOG_H
#define KEYCAP_LOG_H

#include "keycap/buffer.h"

/* One line on standard error. */
__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);

/* Gives each later line to `take` instead, with no time. For a process of one thread. */
void log_divert(void (*take)(const char *line));

enum log_topic { LOG_KEY_STATE, LOG_VERDICT, LOG_BACKEND, LOG_CLIENT, LOG_TOPICS };

/* Whether a line that traffic causes may be written now. Each topic has its own allowance. */
bool log_allowed(enum log_topic topic);

/* Users' bytes as printable ASCII in double quotes, shortened to fit. */
struct quoted {
    char text[160];
};

struct quoted quote(struct span bytes);

#endif
