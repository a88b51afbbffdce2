#ifndef KEYCAP_SERVER_H
#define KEYCAP_SERVER_H

#include "keycap/config.h"

/* Serves until SIGTERM or SIGINT, and returns the process's exit status. */
int server_run(const struct config *config);

#endif
