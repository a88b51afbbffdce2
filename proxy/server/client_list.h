#ifndef KEYCAP_SERVER_CLIENT_LIST_H
#define KEYCAP_SERVER_CLIENT_LIST_H

#include "client.h"

/* CLIENT LIST and CLIENT INFO, and CLIENT KILL. Redis has already checked their syntax. */
void clients_list(struct client *asker, const struct statement *statement, struct text *out);
void clients_kill(struct client *asker, const struct statement *statement, struct text *out);

#endif
