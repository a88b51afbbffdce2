#include "support/server.h"

#include "support/expect.h"
#include "support/process.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const char *server_program(void) {
    const char *program = getenv("KEYCAP_TEST_SERVER");
    return program && *program ? program : "redis-server";
}

static int parse_version(const char *version) {
    char *dot = NULL;
    long major = strtol(version, &dot, 10);
    return (int)(major * 100 + strtol(dot + 1, NULL, 10));
}

int server_program_version(void) {
    static const char *banner;
    if (!banner) {
        int status = process_run((const char *[]){server_program(), "--version", NULL}, &banner);
        REQUIRE(status == 0 && strstr(banner, " v="), "cannot run the server: %s", banner);
    }
    return parse_version(strstr(banner, " v=") + strlen(" v="));
}

/* Redis 7 locks DEBUG away, with a setting that Redis 6 does not know. */
static const char *debug_setting(void) {
    return server_program_version() >= 700 ? "enable-debug-command yes\n" : "";
}

static void kill_at_end(void *server) {
    server_kill(server);
}

struct server *server_prepare(const char *config) {
    struct server *server = scratch(sizeof *server);
    server->port = free_port();
    server->folder = temp_folder();
    write_file(
        text("%s/redis.conf", server->folder),
        text("port %d\nbind 127.0.0.1\ndir %s\nsave \"\"\nrepl-diskless-sync-delay 0\n%s%s\n",
             server->port, server->folder, debug_setting(), config));
    defer(kill_at_end, server);
    return server;
}

void server_launch(struct server *server) {
    const char *log_path = text("%s/log", server->folder);
    const char *argv[] = {server_program(), text("%s/redis.conf", server->folder),
                          server->is_sentinel ? "--sentinel" : NULL, NULL};
    server->pid = process_start(argv, log_path);
    WAIT_UNTIL((server->admin = conn_try_open("127.0.0.1", server->port)) ||
               !process_runs(server->pid));
    REQUIRE(server->admin, "the server did not start: %s", read_file(log_path));
    WAIT_UNTIL(!reply_is(call(server->admin, "PING"), "-LOADING*"));
}

struct server *server_start(const char *config) {
    struct server *server = server_prepare(config);
    server_launch(server);
    return server;
}

void replica_await(struct server *replica, struct server *primary) {
    WAIT_UNTIL(!strcmp(info_text(replica->admin, "replication", "master_link_status"), "up"));
    /* The primary streams nothing until the replica's first acknowledgement. */
    call(primary->admin, "PUBLISH replica-ready 1");
    WAIT_UNTIL(reply_is(call(primary->admin, "INFO replication"),
                        text("*port=%d,state=online*", replica->port)));
    long long offset = info_number(primary->admin, "replication", "master_repl_offset");
    WAIT_UNTIL(info_number(replica->admin, "replication", "slave_repl_offset") >= offset);
}

struct server *replica_start(struct server *primary, const char *config) {
    struct server *replica =
        server_start(text("replicaof 127.0.0.1 %d\n%s", primary->port, config));
    replica_await(replica, primary);
    return replica;
}

static void send_signal(const struct server *server, int number) {
    REQUIRE(server->pid > 0 && kill(server->pid, number) == 0, "the server is not running");
}

void server_stop(struct server *server) {
    send_signal(server, SIGTERM);
    process_wait(server->pid);
    server->pid = 0;
}

void server_kill(struct server *server) {
    process_kill(&server->pid);
}

void server_pause(struct server *server) {
    send_signal(server, SIGSTOP);
    WAIT_UNTIL(strstr(read_file(text("/proc/%d/status", server->pid)), "State:\tT"));
}

void server_resume(struct server *server) {
    send_signal(server, SIGCONT);
}

void server_restart(struct server *server) {
    server_kill(server);
    server_launch(server);
}

int server_version(struct server *server) {
    return parse_version(info_text(server->admin, "server", "redis_version"));
}

bool server_has_command(struct server *server, const char *name) {
    return !EXPECT(server->admin, "[*]", "COMMAND INFO %s", name)->items[0].nil;
}

long long server_calls(struct server *server, const char *command) {
    const char *label = text("cmdstat_%s:calls=", command);
    const char *line = strstr(EXPECT(server->admin, "*# Comm*", "INFO commandstats")->text, label);
    return line ? strtoll(line + strlen(label), NULL, 10) : 0;
}

void server_await_blocked(struct server *server, int clients) {
    WAIT_UNTIL(info_number(server->admin, "clients", "blocked_clients") == clients);
}
