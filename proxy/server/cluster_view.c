/* keycap describes itself as a cluster of one node, so that no reply leads a client round it. */
#include "handlers.h"

#include <openssl/sha.h>
#include <stdio.h>

enum { NODE_ID_LENGTH = 2 * SHA_DIGEST_LENGTH, LAST_SLOT = SLOTS - 1 };

struct self {
    char host[256];
    uint16_t port;
    char id[NODE_ID_LENGTH + 1];
    int protocol;
    bool tls;
};

/* The id follows from the address, so it stays the same over restarts. */
static struct self describe_self(const struct client *client) {
    const struct server *server = client->worker->server;
    const struct address *announce = &server->config->announce;
    struct self self = {
        .port = announce->port, .protocol = client_protocol(client), .tls = server->tls};
    struct socket_address local = {.len = sizeof local.storage};
    if (announce->host)
        (void)snprintf(self.host, sizeof self.host, "%s", announce->host);
    else if (getsockname(client->stream.fd, (struct sockaddr *)&local.storage, &local.len) == 0)
        socket_address_split(&local, self.host, sizeof self.host, &self.port);
    struct address_text name = address_text(self.host, self.port);
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA1((const unsigned char *)name.text, strlen(name.text), digest);
    for (size_t i = 0; i < sizeof digest; i++)
        (void)snprintf(self.id + 2 * i, 3, "%02x", digest[i]);
    return self;
}

static void write_slots(const struct self *self, struct span reply, struct text *out) {
    (void)reply;
    text_printf(out, "*1\r\n*3\r\n:0\r\n:%d\r\n*4\r\n", LAST_SLOT);
    write_word(out, self->host);
    write_header(out, ':', self->port);
    write_word(out, self->id);
    write_map(out, self->protocol, 0);
}

static void write_shards(const struct self *self, struct span reply, struct text *out) {
    const char *texts[][2] = {
        {"ip", self->host}, {"endpoint", self->host}, {"role", "master"}, {"health", "online"}};
    (void)reply;
    write_header(out, '*', 1);
    write_map(out, self->protocol, 2);
    write_word(out, "slots");
    text_printf(out, "*2\r\n:0\r\n:%d\r\n", LAST_SLOT);
    write_word(out, "nodes");
    write_header(out, '*', 1);
    write_map(out, self->protocol, COUNT_OF(texts) + 3);
    write_word(out, "id");
    write_word(out, self->id);
    write_word(out, self->tls ? "tls-port" : "port");
    write_header(out, ':', self->port);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        write_word(out, texts[i][0]);
        write_word(out, texts[i][1]);
    }
    write_word(out, "replication-offset");
    write_header(out, ':', 0);
}

static void write_nodes(const struct self *self, struct span reply, struct text *out) {
    struct text line = {0};
    (void)reply;
    text_printf(&line, "%s %s:%u@0 myself,master - 0 0 1 connected 0-%d\n", self->id, self->host,
                self->port, LAST_SLOT);
    write_verbatim(out, self->protocol, text_slice(&line).bytes);
    text_release(&line);
}

static void write_info(const struct self *self, struct span reply, struct text *out) {
    struct text lines = {0};
    for (struct span rest = reply_text(reply); rest.len > 0;) {
        struct span line = span_take_line(&rest);
        if (span_starts(line, "cluster_known_nodes:"))
            line = SPAN("cluster_known_nodes:1\r\n");
        else if (span_starts(line, "cluster_size:"))
            line = SPAN("cluster_size:1\r\n");
        text_append(&lines, line);
    }
    write_verbatim(out, self->protocol, text_slice(&lines).bytes);
    text_release(&lines);
}

static void write_id(const struct self *self, struct span reply, struct text *out) {
    (void)reply;
    write_word(out, self->id);
}

static void write_none(const struct self *self, struct span reply, struct text *out) {
    (void)self;
    (void)reply;
    write_header(out, '*', 0);
}

static void write_role(const struct self *self, struct span reply, struct text *out) {
    (void)self;
    (void)reply;
    text_append(out, SPAN("*3\r\n$6\r\nmaster\r\n:0\r\n*0\r\n"));
}

static const struct view {
    const char *name;
    void (*write)(const struct self *self, struct span reply, struct text *out);
} views[] = {
    {"slots", write_slots},   {"shards", write_shards}, {"nodes", write_nodes},
    {"info", write_info},     {"myid", write_id},       {"myshardid", write_id},
    {"replicas", write_none}, {"slaves", write_none},   {"links", write_none},
    {"role", write_role},
};

static const struct view *find_view(const struct statement *statement) {
    struct span name =
        statement->argv[span_is(statement->argv[0], "cluster") && statement->argc > 1];
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        if (span_is(name, views[i].name))
            return &views[i];
    }
    return NULL;
}

bool cluster_view_is_served(const struct statement *statement) {
    return find_view(statement);
}

void cluster_view_finish(struct client *client, const struct statement *statement,
                         struct span reply, struct text *out) {
    const struct view *view = find_view(statement);
    if (!view) {
        write_error(out, "ERR this cluster command does not work through keycap; send it to the "
                         "node itself");
    } else if (reply_is_error(reply) && !span_starts(reply, "-ERR Unknown node")) {
        text_append(out, reply);
    } else {
        struct self self = describe_self(client);
        view->write(&self, reply, out);
    }
}
