/* The admin address: the dashboard, the metrics and the health check. All on the main thread. */
#ifndef KEYCAP_ADMIN_H
#define KEYCAP_ADMIN_H

enum { MOST_ADMIN_CONNECTIONS = 64 };

struct admin;
struct server;

/* Logs the reason and returns NULL if the address cannot be had. */
struct admin *admin_start(struct server *server);
/* Only after directory_stop(), which ends its calls to Redis. `admin` may be NULL. */
void admin_free(struct admin *admin);

#endif
