/* OpenSSL contexts, and who a certificate must name. */
#include "keycap/log.h"
#include "keycap/stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

static SSL_CTX *unusable(SSL_CTX *context, const char *file) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    log_line("cannot use %s for TLS: %s", file, reason ? reason : "it cannot be read");
    SSL_CTX_free(context);
    return NULL;
}

static SSL_CTX *new_context(const SSL_METHOD *method, const struct tls_files *files) {
    SSL_CTX *context = SSL_CTX_new(method);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_read_ahead(context, 1);
    if (files->cert && SSL_CTX_use_certificate_chain_file(context, files->cert) != 1)
        return unusable(context, files->cert);
    if (files->key && (SSL_CTX_use_PrivateKey_file(context, files->key, SSL_FILETYPE_PEM) != 1 ||
                       SSL_CTX_check_private_key(context) != 1))
        return unusable(context, files->key);
    if (files->ca && SSL_CTX_load_verify_locations(context, files->ca, NULL) != 1)
        return unusable(context, files->ca);
    return context;
}

SSL_CTX *tls_server_context(const struct tls_files *files) {
    static const unsigned char name[] = "keycap";
    SSL_CTX *context = new_context(TLS_server_method(), files);
    if (context && files->ca) {
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
        SSL_CTX_set_session_id_context(context, name, sizeof name);
    }
    return context;
}

SSL_CTX *tls_client_context(const struct tls_files *files) {
    SSL_CTX *context = new_context(TLS_client_method(), files);
    if (!context)
        return NULL;
    if (!files->ca)
        SSL_CTX_set_default_verify_paths(context);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return context;
}

SSL *tls_accept(SSL_CTX *context) {
    SSL *tls = SSL_new(context);
    SSL_set_accept_state(tls);
    return tls;
}

SSL *tls_connect(SSL_CTX *context, const char *host) {
    SSL *tls = SSL_new(context);
    SSL_set_connect_state(tls);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host) != 1) {
        SSL_set1_host(tls, host);
        SSL_set_tlsext_host_name(tls, host);
    }
    return tls;
}
