/* Numbers with units, and addresses. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "config/address.h"
#include "config/quantity.h"

struct spelling {
    const char *text;
    int64_t value;
};

static void expect_values(const struct quantity_kind *kind, const struct spelling *spellings) {
    for (; spellings->text != NULL; spellings++) {
        int64_t value = quantity_parse(kind, spellings->text);
        cr_expect_eq(value, spellings->value, "%s read as %lld", spellings->text, (long long)value);
    }
}

static void expect_refused(const struct quantity_kind *kind, const char *const *texts) {
    for (; *texts != NULL; texts++)
        cr_expect_eq(quantity_parse(kind, *texts), -1, "%s was accepted", *texts);
}

Test(config_values, sizes_take_decimal_and_binary_units_in_any_case) {
    static const struct spelling sizes[] = {{"7", 7},
                                            {"7B", 7},
                                            {"2k", 2000},
                                            {"2K", 2000},
                                            {"2kb", 2048},
                                            {"2 KB", 2048},
                                            {"2KiB", 2048},
                                            {"3m", 3000000},
                                            {"3Mb", 3145728},
                                            {"3 mib", 3145728},
                                            {"5g", 5000000000},
                                            {"5gB", 5368709120},
                                            {"5GIB", 5368709120},
                                            {"1.5KiB", 1536},
                                            {"0.1kb", 102},
                                            {"1_000_000", 1000000},
                                            {"010", 10},
                                            {0}};
    expect_values(&quantity_size, sizes);
    expect_refused(&quantity_size, (const char *[]){"", "k", "1x", "1kk", "1,5k", "1.5", "5.000",
                                                    "1.k", ".5k", "0x10", "1e3", "1 000", NULL});
}

Test(config_values, huge_numbers_do_not_wrap) {
    static const struct spelling sizes[] = {{"281474976710655", QUANTITY_MAX},
                                            {"281474976710656", QUANTITY_MAX + 1},
                                            {"18446744073709551617", QUANTITY_MAX + 1},
                                            {"17179869185GiB", QUANTITY_MAX + 1},
                                            {"262143.5GiB", QUANTITY_MAX + 1 - (1 << 29)},
                                            {0}};
    expect_values(&quantity_size, sizes);
}

Test(config_values, durations_need_a_unit) {
    static const struct spelling durations[] = {{"250ms", 250}, {"5s", 5000},    {"0.25 S", 250},
                                                {"2m", 120000}, {"1h", 3600000}, {0}};
    expect_values(&quantity_duration, durations);
    expect_refused(&quantity_duration, (const char *[]){"5", "1m30s", "5d", NULL});
}

Test(config_values, percentages_need_their_sign) {
    static const struct spelling shares[] = {{"80%", 800000}, {"2.5 %", 25000}, {"0%", 0}, {0}};
    expect_values(&quantity_percentage, shares);
    expect_refused(&quantity_percentage, (const char *[]){"80", "0.8", "%", NULL});
}

Test(config_values, addresses_of_every_kind) {
    static const struct {
        const char *text;
        const char *host;
        uint16_t port;
    } cases[] = {{"10.0.0.1:6379", "10.0.0.1", 6379},
                 {"redis_1.example-net:65535", "redis_1.example-net", 65535},
                 {"[::1]:1", "::1", 1},
                 {"[fe80::1%eth0]:7379", "fe80::1%eth0", 7379},
                 {"unix:/run/a:b.sock", "/run/a:b.sock", 0}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct address address = {0};
        cr_assert_null(config_parse_address(cases[i].text, &address), "%s", cases[i].text);
        cr_expect_str_eq(address.host, cases[i].host);
        cr_expect_eq(address.port, cases[i].port);
        free(address.host);
    }
}

Test(config_values, a_bad_address_is_told_what_it_lacks) {
    static const char *const cases[][2] = {{"redis", "lacks a host or a port"},
                                           {"7379", "lacks a host or a port"},
                                           {"[::1]", "lacks a host or a port"},
                                           {":7379", "no host"},
                                           {"*:7379", "0.0.0.0"},
                                           {"a:0", "no valid port"},
                                           {"a:65536", "no valid port"},
                                           {"a:redis", "no valid port"},
                                           {"::1:6379", "brackets"},
                                           {"[redis]:1", "no IPv6 address"},
                                           {"[::1%]:1", "no IPv6 address"},
                                           {"10.0.0.256:1", "IPv4"},
                                           {"10.1:1", "IPv4"},
                                           {"a b:1", "host name"},
                                           {"redis://a:1", "URL"},
                                           {"/run/redis.sock", "unix:PATH"},
                                           {"unix:", "no path"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *problem = config_parse_address(cases[i][0], &(struct address){0});
        cr_assert_not_null(problem, "%s was accepted", cases[i][0]);
        cr_expect_not_null(strstr(problem, cases[i][1]), "%s %s", cases[i][0], problem);
    }
}

Test(config_values, a_socket_path_must_fit_its_address) {
    char text[sizeof "unix:" + 108] = "unix:";
    struct address address = {0};
    memset(text + 5, 'a', 107);
    cr_assert_null(config_parse_address(text, &address));
    free(address.host);
    text[5 + 107] = 'a';
    cr_assert_not_null(config_parse_address(text, &address));
}
