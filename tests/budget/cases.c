#include "budget/cases.h"

struct route {
    enum case_option option;
    const char *name;
    const char *rights; /* NULL for the default user. */
};

static const struct route routes[] = {
    {UNKNOWN_KEY, "an unknown key", NULL},
    {KNOWN_KEY, "a known key", NULL},
    {IN_RESP3, "RESP3", NULL},
    {USER_WITHOUT_SCRIPTS, "no scripts", WITHOUT_SCRIPTS},
    {USER_WITHOUT_WATCH, "no scripts or WATCH", WITHOUT_SCRIPTS_OR_WATCH},
};

struct run {
    const struct route *route;
    bool redis_objects;
    struct conn *client;
    struct conn *direct;
    struct conn *oracle_client; /* With the client's login and protocol. */
    struct conn *oracle_direct;
};

const char *data_digest(struct conn *direct) {
    return text("%s", EXPECT(direct, "+*", "DEBUG DIGEST")->text);
}

int queue_joined(struct conn *conn, const char *commands) {
    int count = 0;
    for (; *commands; count++) {
        int length = (int)strcspn(commands, ";");
        queue(conn, "%.*s", length, commands);
        commands += length + (commands[length] == ';');
    }
    return count;
}

/* No two cases share a name, so what keycap remembers of one cannot affect the next. */
static const char *name_keys(const char *commands, int serial) {
    struct bytes named = {0};
    bytes_add(&named, "", 0);
    for (; *commands; commands++) {
        if (*commands == '@' || *commands == '&')
            bytes_printf(&named, "%s:%d:", *commands == '@' ? "k" : "free", serial);
        else
            bytes_add(&named, commands, 1);
    }
    const char *lasting = text("%s", named.data);
    bytes_free(&named);
    return lasting;
}

static void set_up(struct conn *conn, const char *commands) {
    for (int left = queue_joined(conn, commands); left > 0; left--) {
        struct reply *reply = receive(conn);
        REQUIRE(reply->type != '-', "the setup <%.200s> got %s", commands, reply->text);
    }
}

/* A wrong answer does not end the test, so that one run shows every case that fails. */
static void check_replies(const struct run *run, const char *commands, bool refused) {
    queue_joined(run->oracle_client, commands);
    for (int left = queue_joined(run->client, commands); left > 0; left--) {
        struct reply *expected = receive(run->oracle_client);
        struct reply *reply = receive(run->client);
        bool last = left == 1;
        REQUIRE(!last || (expected->type == '-') == (run->redis_objects && !refused),
                "the case <%.200s> is wrong: Redis answers %s", commands, reply_show(expected));
        bool wants_bigkey = last && refused;
        cr_expect(wants_bigkey ? reply_is(reply, BIGKEY) : same_bytes(reply, expected),
                  "with %s, <%.200s> got %c <%.300s> in place of <%.300s>", run->route->name,
                  commands, reply->type, reply_show(reply),
                  wants_bigkey ? BIGKEY : reply_show(expected));
    }
}

static void check_data(const struct run *run, const char *commands, const char *digest) {
    cr_expect(!strcmp(data_digest(run->direct), digest), "with %s, <%.200s> left the wrong data",
              run->route->name, commands);
}

static void run_case(const struct run *run, const struct write_case *write_case) {
    static int serial;
    serial++;
    const char *setup = name_keys(write_case->setup, serial);
    set_up(run->route->option == KNOWN_KEY ? run->client : run->direct, setup);
    set_up(run->oracle_direct, setup);

    const char *allowed = name_keys(write_case->allowed, serial);
    check_replies(run, allowed, false);
    check_data(run, allowed, data_digest(run->oracle_direct));

    const char *refused = name_keys(write_case->refused, serial);
    const char *before = data_digest(run->direct);
    check_replies(run, refused, true);
    check_data(run, refused, before);

    EXPECT_SAME(run->client, run->oracle_client, "SELECT 0");
    EXPECT_SAME(run->direct, run->oracle_direct, "FLUSHALL");
}

static struct conn *connect_by(const struct route *route, struct server *server, int port) {
    if (!route->rights)
        return route->option == IN_RESP3 ? conn_open_resp3(port) : conn_open(port);
    rig_add_user(server, route->rights);
    return rig_log_in(conn_open(port));
}

void run_write_cases(struct rig rig, int options, const struct write_case cases[], size_t count) {
    struct server *oracle = server_start("");
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (!(options & route->option))
            continue;
        struct run run = {.route = route,
                          .redis_objects = options & REDIS_OBJECTS,
                          .client = connect_by(route, rig.redis, rig.proxy->port),
                          .direct = rig.direct,
                          .oracle_client = connect_by(route, oracle, oracle->port),
                          .oracle_direct = oracle->admin};
        for (size_t i = 0; i < count; i++)
            run_case(&run, &cases[i]);
    }
}
