/* TLS towards clients and towards Redis, with certificates that each test makes. */
#include "proxy/stage.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>

#define LOOPBACK_NAMES "IP:127.0.0.1,DNS:localhost"

struct identity {
    const char *cert;
    const char *key;
};

/* Self-signed when there is no issuer. */
static struct identity certify(const struct identity *issuer, const char *names) {
    const char *folder = temp_folder();
    struct identity made = {text("%s/cert.pem", folder), text("%s/key.pem", folder)};
    const char *output = NULL;
    const char *argv[] = {"openssl",
                          "req",
                          "-x509",
                          "-nodes",
                          "-newkey",
                          "ec",
                          "-pkeyopt",
                          "ec_paramgen_curve:P-256",
                          "-out",
                          made.cert,
                          "-keyout",
                          made.key,
                          "-subj",
                          text("/CN=%s", strrchr(folder, '/') + 1),
                          "-addext",
                          text("subjectAltName=%s", names),
                          issuer ? "-CA" : NULL,
                          issuer ? issuer->cert : NULL,
                          "-CAkey",
                          issuer ? issuer->key : NULL,
                          NULL};
    REQUIRE(process_run(argv, &output) == 0, "openssl failed: %s", output);
    return made;
}

static struct identity new_authority(void) {
    return certify(NULL, "DNS:authority.invalid");
}

/* The handshake may fail, which the first read then shows as a close. */
static struct conn *tls_client(int port, const struct identity *authority,
                               const struct identity *own) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    cr_assert(SSL_CTX_load_verify_file(context, authority->cert));
    cr_assert(!own || (SSL_CTX_use_certificate_file(context, own->cert, SSL_FILETYPE_PEM) &&
                       SSL_CTX_use_PrivateKey_file(context, own->key, SSL_FILETYPE_PEM)));
    struct conn *client = conn_open(port);
    client->tls = SSL_new(context);
    SSL_CTX_free(context);
    SSL_set_fd(client->tls, client->fd);
    WAIT_UNTIL(SSL_get_error(client->tls, SSL_connect(client->tls)) != SSL_ERROR_WANT_READ);
    ERR_clear_error();
    return client;
}

/* `more` holds further entries for the tls setting. */
static const char *listener_yaml(const struct identity *authority, const char *more) {
    struct identity own = certify(authority, LOOPBACK_NAMES);
    return text("tls: {cert: %s, key: %s%s}\n" ONE_THREAD, own.cert, own.key, more);
}

static const char *redis_tls_config(const struct identity *authority, const char *names) {
    struct identity own = certify(authority, names);
    return text("tls-cert-file %s\ntls-key-file %s\ntls-ca-cert-file %s\n", own.cert, own.key,
                authority->cert);
}

/* Returns the TLS port. */
static int start_tls_redis(const struct identity *authority, const char *names,
                           const char *asks_for_certificate) {
    int port = free_port();
    server_start(text("%stls-port %d\ntls-auth-clients %s", redis_tls_config(authority, names),
                      port, asks_for_certificate));
    return port;
}

static const char *trusting(const struct identity *authority) {
    return text("  tls: {ca: %s}\n", authority->cert);
}

/* Small, large, pipelined and on a private connection. */
static void expect_full_service(struct conn *client) {
    enum { PIPELINE = 3000 };
    const char *large = filler('x', 3000000);
    EXPECT_OK(client, "SET large %s", large);
    EXPECT(client, large, "GET large");
    for (int i = 0; i < PIPELINE; i++)
        queue(client, "INCR count");
    for (int i = 1; i <= PIPELINE; i++)
        EXPECT_NEXT(client, text(":%d", i));
    EXPECT(client, ":1", "RPUSH list v");
    EXPECT(client, "[list v]", "BLPOP list 0");
    EXPECT_OK(client, "QUIT");
    EXPECT_CLOSED(client);
}

static void expect_backend_refused(int backend_port, const char *yaml) {
    struct proxy *proxy =
        proxy_start(backend_port, text("%s  timeout: 500ms\n  on_failure: error\n", yaml));
    EXPECT(conn_open(proxy->port), "-UNAVAILABLE *", "GET k");
}

SCENARIO(tls, clients_are_served) {
    struct identity authority = new_authority();
    struct stage stage = stage_server("", listener_yaml(&authority, ""));
    expect_full_service(tls_client(stage.port, &authority, NULL));
}

SCENARIO(tls, a_plain_or_stalled_client_runs_nothing_and_holds_up_nobody) {
    struct identity authority = new_authority();
    struct stage stage = stage_server("", listener_yaml(&authority, ""));
    send_text(conn_open(stage.port), "\x16\x03\x01");
    post(stage.client, "SET k v");
    EXPECT_CLOSED(stage.client);
    EXPECT(tls_client(stage.port, &authority, NULL), "(nil)", "GET k");
}

SCENARIO(tls, with_a_ca_only_clients_that_it_signed_are_served) {
    struct identity authority = new_authority();
    struct identity signed_client = certify(&authority, "DNS:client.invalid");
    struct identity self_signed = certify(NULL, "DNS:client.invalid");
    struct stage stage =
        stage_server("", listener_yaml(&authority, text(", ca: %s", authority.cert)));
    const struct identity *strangers[] = {NULL, &self_signed};
    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        struct conn *stranger = tls_client(stage.port, &authority, strangers[i]);
        post(stranger, "SET k v");
        EXPECT_CLOSED(stranger);
    }
    EXPECT(tls_client(stage.port, &authority, &signed_client), "(nil)", "GET k");
}

SCENARIO(tls, both_sides_may_use_it_at_once) {
    struct identity authority = new_authority();
    int backend_port = start_tls_redis(&authority, LOOPBACK_NAMES, "no");
    const char *yaml = text("%s%s", trusting(&authority), listener_yaml(&authority, ""));
    expect_full_service(tls_client(proxy_start(backend_port, yaml)->port, &authority, NULL));
}

SCENARIO(tls, keycap_shows_its_certificate_to_a_backend_that_asks) {
    struct identity authority = new_authority();
    struct identity own = certify(&authority, "DNS:keycap.invalid");
    int backend_port = start_tls_redis(&authority, LOOPBACK_NAMES, "yes");
    const char *yaml =
        text("  tls: {ca: %s, cert: %s, key: %s}\n", authority.cert, own.cert, own.key);
    expect_full_service(conn_open(proxy_start(backend_port, yaml)->port));
    expect_backend_refused(backend_port, trusting(&authority));
}

SCENARIO(tls, a_backend_signed_by_another_authority_is_refused) {
    struct identity authority = new_authority();
    struct identity other = new_authority();
    expect_backend_refused(start_tls_redis(&other, LOOPBACK_NAMES, "no"), trusting(&authority));
}

SCENARIO(tls, a_backend_must_have_the_name_by_which_it_is_reached) {
    struct identity authority = new_authority();
    int backend_port = start_tls_redis(&authority, "DNS:localhost", "no");
    expect_backend_refused(backend_port, trusting(&authority));
    int port = free_port();
    proxy_start_config(port, text("listen: 127.0.0.1:%d\nbackend:\n  nodes: [localhost:%d]\n%s",
                                  port, backend_port, trusting(&authority)));
    EXPECT_OK(conn_open(port), "SET k v");
}

static void overwrite(const struct identity *files, const struct identity *content) {
    write_file(files->cert, read_file(content->cert));
    write_file(files->key, read_file(content->key));
}

SCENARIO(tls, a_reload_changes_the_certificate_for_new_clients_alone) {
    struct identity first = new_authority();
    struct identity second = new_authority();
    struct identity own = certify(&first, LOOPBACK_NAMES);
    struct identity renewed = certify(&second, LOOPBACK_NAMES);
    struct stage stage = stage_server("", text("tls: {cert: %s, key: %s}", own.cert, own.key));
    struct conn *old = tls_client(stage.port, &first, NULL);
    write_file(own.cert, read_file(renewed.cert));
    EXPECT(old, "-ERR nothing was reloaded: a certificate*", "KEYCAP RELOAD");
    EXPECT(tls_client(stage.port, &first, NULL), "+PONG", "PING");
    overwrite(&own, &renewed);
    EXPECT_OK(old, "KEYCAP RELOAD");
    EXPECT(tls_client(stage.port, &second, NULL), "+PONG", "PING");
    EXPECT(old, "+PONG", "PING");
}

SCENARIO(tls, a_reload_changes_the_certificate_that_the_backend_sees) {
    struct identity authority = new_authority();
    struct identity own = certify(NULL, "DNS:keycap.invalid");
    struct identity renewed = certify(&authority, "DNS:keycap.invalid");
    struct proxy *proxy = proxy_start(
        start_tls_redis(&authority, LOOPBACK_NAMES, "yes"),
        text("  tls: {ca: %s, cert: %s, key: %s}\n", authority.cert, own.cert, own.key));
    WAIT_UNTIL(proxy_logged(proxy, "backend 127.0.0.1"));
    cr_expect_not(proxy_logged(proxy, "backend is the server"));
    overwrite(&own, &renewed);
    kill(proxy->pid, SIGHUP);
    WAIT_UNTIL(proxy_logged(proxy, "backend is the server"));
    EXPECT(conn_open(proxy->port), "+PONG", "PING");
}
