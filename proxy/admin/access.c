#include "access.h"

#include "config/address.h"
#include "keycap/memory.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <strings.h>

struct digest {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
};

static struct digest digest_of(struct span text) {
    struct digest digest;
    SHA256((const unsigned char *)text.data, text.len, digest.bytes);
    return digest;
}

/* The time that it takes tells nothing of the token, not even its length. */
static bool is_token(const char *given, const char *token) {
    struct digest first = digest_of(span_of(given));
    struct digest second = digest_of(span_of(token));
    return CRYPTO_memcmp(first.bytes, second.bytes, sizeof first.bytes) == 0;
}

/* Base64 of "user:password". Its padding decodes to NULs, which end the text. */
static bool password_is_token(const char *encoded, const char *token) {
    size_t len = strlen(encoded);
    char *login = mem_zalloc(len + 1);
    bool decoded =
        EVP_DecodeBlock((unsigned char *)login, (const unsigned char *)encoded, (int)len) > 0;
    const char *colon = strchr(login, ':');
    bool matches = decoded && colon && is_token(colon + 1, token);
    free(login);
    return matches;
}

static const char *after_scheme(const char *authorization, const char *scheme) {
    size_t len = strlen(scheme);
    if (!authorization || strncasecmp(authorization, scheme, len) != 0)
        return NULL;
    return authorization + len + strspn(authorization + len, " ");
}

bool access_has_token(const char *authorization, const char *token) {
    const char *bearer = after_scheme(authorization, "Bearer ");
    const char *basic = after_scheme(authorization, "Basic ");
    return (bearer && is_token(bearer, token)) || (basic && password_is_token(basic, token));
}

/* A browser always names a host, so a request without one comes from some other program. */
bool access_host_is_local(const char *host) {
    if (!host)
        return true;
    bool bracketed = host[0] == '[';
    char *name = mem_copy(host + bracketed, strcspn(host + bracketed, bracketed ? "]" : ":"));
    bool is_local = config_host_is_loopback(name);
    free(name);
    return is_local;
}

static void allow_element(struct text *out, const char *directive, const char *page,
                          const char *opening, const char *closing) {
    unsigned char encoded[2 * SHA256_DIGEST_LENGTH];
    const char *start = strstr(page, opening);
    if (!start)
        return;
    start = strchr(start, '>') + 1;
    struct digest digest =
        digest_of((struct span){start, (size_t)(strstr(start, closing) - start)});
    EVP_EncodeBlock(encoded, digest.bytes, sizeof digest.bytes);
    text_printf(out, "; %s 'sha256-%s'", directive, encoded);
}

void write_content_policy(struct text *out, const char *page) {
    text_append(out, SPAN("default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; "
                          "form-action 'none'; frame-ancestors 'none'"));
    allow_element(out, "script-src", page, "<script", "</script>");
    allow_element(out, "style-src", page, "<style", "</style>");
    text_append(out, (struct span){"", 1});
}
