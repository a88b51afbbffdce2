/* A TCP relay to put between keycap and a server, which injects faults. */
#ifndef TESTS_SUPPORT_RELAY_H
#define TESTS_SUPPORT_RELAY_H

#include <stddef.h>

struct relay;

struct relay *relay_start(int server_port);
int relay_port(const struct relay *relay);

/* Holds each read from the server for so long. 0 ends it. */
void relay_delay(struct relay *relay, int delay_ms);
/* Closes every connection that is open now. */
void relay_cut(struct relay *relay);

enum relay_fault {
    RELAY_LOSE_REQUEST, /* Close before the server gets the request. */
    RELAY_CUT_REPLY,    /* Pass the request and `reply_bytes` of what comes back, then close. */
    RELAY_STALL_REPLY,  /* The same, but stay open and pass nothing more back. */
};

/* Strikes once, on the next connection where one read from keycap holds `marker`. keycap's own
 * traffic therefore does not set it off. */
void relay_arm(struct relay *relay, enum relay_fault fault, const char *marker, size_t reply_bytes);

/* How many connections it has accepted, and how many armed faults have been set off. */
int relay_connections(struct relay *relay);
int relay_strikes(struct relay *relay);

#endif
