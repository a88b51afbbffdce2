#include "config/address.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/un.h>

#include "config/allocated.h"
#include "config/quantity.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_"

enum { MAX_HOST_NAME = 253 };

static bool made_of(const char *text, const char *characters) {
    return *text != '\0' && text[strspn(text, characters)] == '\0';
}

static const char *check_ipv6(const char *host) {
    size_t len = strcspn(host, "%");
    char *without_zone = allocated(strndup(host, len));
    struct in6_addr parsed;
    bool valid = inet_pton(AF_INET6, without_zone, &parsed) == 1 &&
                 (host[len] == '\0' || made_of(host + len + 1, NAME_CHARACTERS));
    free(without_zone);
    return valid ? NULL : "has no IPv6 address in its brackets; write it like \"[::1]:6379\"";
}

static const char *check_host(const char *host) {
    struct in_addr parsed;
    if (*host == '\0' || strcmp(host, "*") == 0)
        return "has no host; write HOST:PORT, with 0.0.0.0 to listen on every interface";
    if (strchr(host, ':') != NULL)
        return "has several colons; write HOST:PORT, with IPv6 in brackets: \"[::1]:6379\"";
    if (!made_of(host, NAME_CHARACTERS) || strlen(host) > MAX_HOST_NAME)
        return "has no valid host name; write one HOST:PORT, or a list such as [a:6379, b:6379]";
    if (made_of(host, DIGITS ".") && inet_pton(AF_INET, host, &parsed) != 1)
        return "has no valid IPv4 address; write four numbers up to 255, as in 127.0.0.1:6379";
    return NULL;
}

static const char *parse_unix(const char *path, struct address *address) {
    struct sockaddr_un socket_address;
    if (*path == '\0')
        return "has no path; write it like unix:/run/keycap.sock";
    if (strlen(path) >= sizeof socket_address.sun_path)
        return "is too long for a Unix socket; use a path of at most 107 bytes";
    *address = (struct address){.host = allocated(strdup(path))};
    return NULL;
}

static const char *parse_tcp(const char *text, struct address *address) {
    const char *colon = strrchr(text, ':');
    if (colon == NULL || strchr(colon, ']') != NULL)
        return "lacks a host or a port; write HOST:PORT, such as 127.0.0.1:6379";
    int64_t port = quantity_parse(&quantity_count, colon + 1);
    if (port < 1 || port > UINT16_MAX)
        return "has no valid port; end it with a number from 1 to 65535";

    size_t len = (size_t)(colon - text);
    bool bracketed = len >= 2 && text[0] == '[' && text[len - 1] == ']';
    char *host = allocated(bracketed ? strndup(text + 1, len - 2) : strndup(text, len));
    const char *problem = bracketed ? check_ipv6(host) : check_host(host);
    if (problem != NULL) {
        free(host);
        return problem;
    }
    *address = (struct address){.host = host, .port = (uint16_t)port};
    return NULL;
}

const char *config_parse_address(const char *text, struct address *address) {
    static const char unix_scheme[] = "unix:";
    if (strncasecmp(text, unix_scheme, strlen(unix_scheme)) == 0)
        return parse_unix(text + strlen(unix_scheme), address);
    if (strstr(text, "://") != NULL || strchr(text, '@') != NULL)
        return "is a URL; write HOST:PORT alone, since TLS and logins have settings of their own";
    if (text[0] == '/' || text[0] == '.')
        return "is a path; write a Unix socket as unix:PATH";
    return parse_tcp(text, address);
}

bool config_host_is_loopback(const char *host) {
    struct in_addr ipv4;
    struct in6_addr ipv6;
    if (inet_pton(AF_INET, host, &ipv4) == 1)
        return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, host, &ipv6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&ipv6);
    return strcasecmp(host, "localhost") == 0;
}

bool config_same_address(const struct address *a, const struct address *b) {
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}
