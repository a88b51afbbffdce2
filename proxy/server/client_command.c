/* The CLIENT subcommands that speak of keycap's clients instead of Redis's. */
#include "client_list.h"
#include "handlers.h"

enum { MOST_FILTER_ARGUMENTS = 64, LONGEST_TEXT = 16 * 1024 };

static bool is(const struct statement *statement, const char *subcommand) {
    return span_is(statement->argv[1], subcommand);
}

static bool is_plain_word(struct span text) {
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] < '!' || text.data[i] > '~')
            return false;
    }
    return text.len <= LONGEST_TEXT;
}

struct statement *client_command_stand_in(const struct client *client,
                                          const struct statement *statement) {
    struct span argv[MOST_FILTER_ARGUMENTS + 2];
    size_t argc = statement->argc <= MOST_FILTER_ARGUMENTS ? statement->argc : 3;
    int64_t id = 0;
    memcpy(argv, statement->argv, argc * sizeof *argv);
    if (is(statement, "kill")) {
        /* No connection has this address, so Redis only checks the other filters. */
        argc = argc == 3 ? 2 : argc;
        argv[argc++] = SPAN("ADDR");
        argv[argc++] = SPAN("keycap");
    } else if (is(statement, "unblock") && span_to_integer(argv[2], &id)) {
        argv[2] = SPAN("0");
    } else if (is(statement, "setname")) {
        argv[2] = is_plain_word(argv[2]) ? SPAN("") : SPAN(" ");
    } else if (is(statement, "reply") && (span_is(argv[2], "off") || span_is(argv[2], "skip"))) {
        argv[2] = SPAN("on");
    } else if (is(statement, "setinfo") || is(statement, "capa")) {
        argv[0] = SPAN("PING");
        argc = 1;
    } else {
        return NULL;
    }
    return statement_make(client->worker->router->topology.commands, argc, argv);
}

static void set_info(struct client *client, const struct statement *statement, struct text *out) {
    struct span attribute = statement->argv[2];
    bool is_name = span_is(attribute, "lib-name");
    int shown = (int)min_i64((int64_t)attribute.len, 128);
    if (!is_name && !span_is(attribute, "lib-ver")) {
        write_error(out, "ERR Unrecognized option '%.*s'", shown, attribute.data);
    } else if (!is_plain_word(statement->argv[3])) {
        write_error(out, "ERR %.*s cannot contain spaces, newlines or special characters.", shown,
                    attribute.data);
    } else {
        card_set_text(&client->card, is_name ? CARD_LIB_NAME : CARD_LIB_VERSION,
                      statement->argv[3]);
        text_append(out, SPAN("+OK\r\n"));
    }
}

/* Inside a transaction its reply has a place to fill, so only later ones are left out. */
static void set_reply_mode(struct client *client, struct span mode, struct text *out) {
    struct request *own =
        client->job->statement->command->handling == HANDLE_CLIENT ? client->job->request : NULL;
    bool on = span_is(mode, "on");
    if (on || span_is(mode, "off"))
        client->reply_mode = on ? REPLY_ON : REPLY_OFF;
    else if (client->reply_mode != REPLY_OFF)
        client->reply_mode = REPLY_SKIP;
    if (own && on)
        own->flags &= ~REQUEST_SILENT;
    if (on || !own)
        text_append(out, SPAN("+OK\r\n"));
}

void client_command_finish(struct client *client, const struct statement *statement,
                           struct span reply, struct text *out) {
    const char *name = client->card.texts[CARD_NAME];
    if (is(statement, "setinfo")) {
        set_info(client, statement, out);
    } else if (is(statement, "capa")) {
        text_append(out, SPAN("+OK\r\n"));
    } else if (reply_is_error(reply) || is(statement, "unblock")) {
        text_append(out, reply);
    } else if (is(statement, "id")) {
        write_header(out, ':', client->card.id);
    } else if (is(statement, "getname")) {
        name ? write_word(out, name) : write_nil(out, client_protocol(client));
    } else if (is(statement, "setname")) {
        card_set_text(&client->card, CARD_NAME, statement->argv[2]);
        text_append(out, reply);
    } else if (is(statement, "reply")) {
        set_reply_mode(client, statement->argv[2], out);
    } else if (is(statement, "kill")) {
        clients_kill(client, statement, out);
    } else {
        clients_list(client, statement, out);
    }
}

/* Redis frees the blocked command itself, so that no element is lost to a race. */
static enum progress unblock(struct client *client, const struct statement *statement) {
    struct server *server = client->worker->server;
    struct text request = {0};
    int64_t id = 0;
    if (statement->argc > 4 || !span_to_integer(statement->argv[2], &id))
        return handle_local(client, statement);
    pthread_mutex_lock(&server->registry_lock);
    struct card *card = registry_find(server, id);
    uint64_t link = card && card->numbers[CARD_BLOCKED]
                        ? blocked_link_to_free(CONTAINER_OF(card, struct client, card))
                        : 0;
    pthread_mutex_unlock(&server->registry_lock);
    if (!link)
        return handle_local(client, statement);
    struct span argv[] = {statement->argv[0], statement->argv[1], DIGITS((int64_t)(link >> 16)),
                          statement->argv[statement->argc - 1]};
    write_command(&request, statement->argc, argv);
    job_send(job_start(client, statement),
             (struct call){.node = (uint16_t)link, .flags = CALL_TO_NODE}, text_slice(&request),
             job_relay);
    text_release(&request);
    return PROGRESS_TAKEN;
}

enum progress handle_client(struct client *client, const struct statement *statement) {
    struct text out = {0};
    if (!client_is_drained(client))
        return PROGRESS_HELD;
    if (!card_has_room(statement))
        return client_overloaded(client, "limits.memory");
    if (is(statement, "unblock"))
        return unblock(client, statement);
    /* Libraries send these as they connect. They need no right, and older servers lack them. */
    if (is(statement, "setinfo") || is(statement, "capa")) {
        client_command_finish(client, statement, SPAN(""), &out);
        request_answer_text(request_new(client), &out);
        return PROGRESS_TAKEN;
    }
    return handle_local(client, statement);
}
