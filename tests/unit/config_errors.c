/* A bad configuration gets its file, its line, the cause and the remedy. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#include "keycap/config.h"

#define BACKEND "backend: {nodes: [127.0.0.1:6379]}\n"
/* After either, the next line is the third. */
#define IN_BACKEND "backend:\n  nodes: a:1\n"
#define RULES BACKEND "rules:\n"
#define READABLE "'" KEYCAP_SOURCE_DIR "/LICENSE'"

static struct config_error error_of(const char *text) {
    struct config_error error = {""};
    struct config *config = config_parse("bad.yaml", text, strlen(text), &error);
    cr_assert_null(config, "accepted:\n%s", text);
    return error;
}

static void expect_error(const char *text, int line, const char *words) {
    struct config_error error = error_of(text);
    char place[32];
    snprintf(place, sizeof place, "bad.yaml:%d: ", line);
    cr_expect(strncmp(error.text, place, strlen(place)) == 0 && strstr(error.text, words) != NULL,
              "expected %s...%s, got %s", place, words, error.text);
    cr_expect_not_null(strstr(error.text, "; "), "no remedy in %s", error.text);
}

Test(config_errors, unknown_settings) {
    expect_error(BACKEND "thread: 4", 2, "unknown setting \"thread\"; did you mean threads");
    expect_error(BACKEND "Dry-Run: true", 2, "did you mean dry_run");
    expect_error(IN_BACKEND "  pasword: x", 3, "did you mean password");
    expect_error(RULES "- prefix: a\n  maxElements: 1", 4, "did you mean max_elements");
    expect_error(BACKEND "limits: {colour: red}", 2, "are memory, request_bytes, clients");
    expect_error(BACKEND "timeout: 5s", 2, "move or indent it under backend");
    expect_error(IN_BACKEND "  listen: a:2", 3, "at the top level");
    expect_error(BACKEND "[a]: b", 2, "unknown setting");
}

Test(config_errors, repeats) {
    expect_error(BACKEND "threads: 1\n\nthreads: 1", 4, "already set on line 2");
    expect_error(RULES "- prefix: a\n  prefix: b", 4, "already set on line 3");
    expect_error(RULES "- {prefix: a, max_bytes: 1}\n- {prefix: ab, max_bytes: 1}\n"
                       "- max_bytes: 2\n  prefix: a",
                 6, "\"a\" already has a rule on line 3");
    expect_error(BACKEND "listen:\n- a:1\n- a:1", 4, "twice");
    expect_error(BACKEND "---\nthreads: 1", 2, "second YAML document");
}

Test(config_errors, the_admin_address) {
    expect_error(BACKEND "admin: 0.0.0.0:7380", 2, "add admin_token");
    expect_error(BACKEND "admin: 127.0.0.1.example:7380", 2, "add admin_token");
    expect_error(BACKEND "admin: 127.0.0.1:7379", 2, "a port of its own");
    expect_error(BACKEND "admin_token: x", 2, "without admin");
    expect_error(BACKEND "admin: a:1\nadmin_token: a b", 3, "HTTP header");
}

Test(config_errors, split_rules) {
#define RULE RULES "- prefix: a\n  max_elements: 10\n"
    expect_error(RULE "  compress: false", 5, "only to action: split");
    expect_error(RULE "  max_total_bytes: 1g", 5, "only to action: split");
    expect_error(RULE "  max_total_elements: 20", 5, "only to action: split");
    expect_error(RULE "  action: split\n  compress: true", 6, "only max_bytes splits");
    expect_error(RULE "  action: split\n  max_total_elements: 9", 6, "at least 10");
    expect_error(RULE "  action: split\n  max_bytes: 2k\n  max_total_bytes: 1k", 7, "least 2000");
    expect_error(RULES "- {prefix: a, action: split, max_element_bytes: 1}", 3, "size of a piece");
}

Test(config_errors, bad_values) {
    expect_error(RULES "- max_elements: 0", 3, "above zero");
    expect_error(RULES "- max_elements: -1", 3, "above zero");
    expect_error(RULES "- max_elements: 5,000", 3, "\"5,000\" is not a whole number");
    expect_error(RULES "- max_bytes: 0.0001k", 3, "above zero");
    expect_error(RULES "- max_bytes: 300000GiB", 3, "below 2^48");
    expect_error(RULES "- max_bytes: 1 megabyte", 3, "is not a size");
    expect_error(RULES "- action: block", 3, "reject, observe, trim, split or exempt");
    expect_error(RULES "- slack: 101%", 3, "from 0% to 100%");
    expect_error(RULES "- prefix: !!binary r*0", 3, "not base64");
    expect_error(RULES "- prefix: !!binary rO0", 3, "not base64");
    expect_error(BACKEND "warn_at: 0.8", 2, "percent sign");
    expect_error(BACKEND "warn_at: 0%", 2, "above 0%");
    expect_error(BACKEND "threads: 0", 2, "from 1 to 1024");
    expect_error(BACKEND "dry_run: maybe", 2, "true or false");
    expect_error(BACKEND "limits: {memory: 512}", 2, "at least 1MiB");
    expect_error(BACKEND "listen: 7379", 2, "HOST:PORT");
    expect_error(BACKEND "listen: \"a:1\\0b\"", 2, "NUL");
    expect_error(IN_BACKEND "  timeout: 5", 3, "a unit as in 5s");
    expect_error(IN_BACKEND "  password: ''", 3, "is empty");
}

Test(config_errors, a_prefix_has_a_greatest_length) {
    char text[4200];
    snprintf(text, sizeof text, RULES "- prefix: %04097d", 0);
    expect_error(text, 3, "at most 4096 bytes");
}

Test(config_errors, wrong_shapes) {
    expect_error("", 1, "no settings");
    expect_error("hello", 1, "expected settings at the top level");
    expect_error("backend: a:1", 1, "expected settings under backend");
    expect_error(BACKEND "listen: []", 2, "empty list");
    expect_error(BACKEND "threads: [1]", 2, "takes one value");
    expect_error(BACKEND "tls:", 2, "has no value");
    expect_error(RULES "  prefix: a", 3, "is not a list");
    expect_error(RULES "- prefix:\n  max_bytes: 1", 3, "has no value");
    expect_error(RULES "- prefix: {user}", 3, "quote it");
    expect_error(RULES "- prefix: \xe2\x80\x9cpage:\xe2\x80\x9d", 3, "curly quotes");
    expect_error("&all\nbackend: *all", 2, "is not a setting under backend");
}

Test(config_errors, missing_settings) {
    expect_error("threads: 1", 1, "no backend");
    expect_error("threads: 1\nbackend: {timeout: 1s}", 2, "no nodes");
    expect_error(RULES "- max_bytes: 1", 3, "no prefix");
    expect_error(RULES "-", 3, "no prefix");
    expect_error(RULES "- prefix: a\n  action: observe", 3, "no limit");
    expect_error(RULES "- prefix: a\n  max_bytes: 1\n  action: trim", 5, "max_elements");
    expect_error(IN_BACKEND "  username: me", 3, "no password");
    expect_error(IN_BACKEND "  sentinel_password: x", 3, "without sentinel_master");
    expect_error(IN_BACKEND "  sentinel_username: x", 3, "without sentinel_password");
    expect_error(IN_BACKEND "  tls: {cert: " READABLE "}", 3, "without key");
    expect_error(BACKEND "tls: {key: " READABLE "}", 2, "without cert");
    expect_error(BACKEND "tls: true", 2, "needs a certificate");
}

Test(config_errors, contradictions) {
    expect_error(RULES "- prefix: a\n  action: exempt\n  max_bytes: 1", 5, "remove max_bytes");
    expect_error(RULES "- prefix: a\n  max_elements: 1\n  keep: lowest", 5, "only to action: trim");
    expect_error(RULES "- prefix: a\n  max_reply_bytes: 1\n  slack: 1%", 5, "budget on writes");
    expect_error(BACKEND "limits:\n  request_bytes: 2000001\n  memory: 4m", 3, "at most 2000000");
    expect_error(BACKEND "announce: unix:/run/k.sock", 2, "announce HOST:PORT");
    expect_error(BACKEND "listen: 127.0.0.1:6379", 2, "forward to itself");
    expect_error("\nbackend: {nodes: 127.0.0.1:7379}", 2, "forward to itself");
}

Test(config_errors, files_that_cannot_be_read) {
    expect_error(IN_BACKEND "  tls: {ca: '" KEYCAP_SOURCE_DIR "/absent'}", 3, "No such file");
    expect_error(IN_BACKEND "  tls: {ca: '" KEYCAP_SOURCE_DIR "'}", 3, "Is a directory");
    expect_error(IN_BACKEND "  password_file: absent", 3, "working directory");

    struct config_error error;
    cr_assert_null(config_load("absent.yaml", &error));
    cr_expect_not_null(strstr(error.text, "absent.yaml: cannot read the file (No such file"));
}

Test(config_errors, broken_yaml) {
    expect_error("backend:\n\tnodes: a:1", 2, "not tabs");
    expect_error(RULES "- prefix: coupon:\n  max_bytes: 1", 3,
                 "quote a value that ends in a colon");
    expect_error(RULES "- prefix: \"a\n  max_bytes: 1\n\n", 3, "close the quote");
    expect_error(RULES "- prefix: *", 3, "begins with *");
    expect_error(RULES "- prefix: \"a\\d\"", 3, "backslash");
    expect_error(BACKEND "listen: [a:1\nthreads: 1\n", 2, "close the [");
    expect_error(BACKEND "listen: [::1]:7379", 2, "\"[::1]:");
    expect_error(BACKEND "threads:4\ndry_run: true", 2, "space after the colon");
    expect_error(BACKEND "threads:\xc2\xa0 4\n", 2, "non-breaking space on line 2");
    expect_error(BACKEND "\n# caf\xe9 \n", 3, "UTF-8");
}

Test(config_errors, never_show_a_password) {
    static const char *const texts[] = {
        IN_BACKEND "  password:hunter2\n",
        IN_BACKEND "  password: [hunter2]",
        IN_BACKEND "  password: *hunter2",
        IN_BACKEND "  password: !hunter2 x",
        IN_BACKEND "  password: \"hunter2\\0\"",
        IN_BACKEND "  password hunter2: x",
        IN_BACKEND "  password_file: hunter2",
        IN_BACKEND "  passwd: hunter2",
        IN_BACKEND "  timeout: 5s\n    password hunter2",
        "backend: {nodes: a:1, password:hunter2}",
        "backend: {nodes: a:1, password: x,hunter2}",
        "backend: {nodes: 'redis://:hunter2@a:1'}",
        "backend: {nodes: 'a:1,password=hunter2'}",
        "backend: redis://me:hunter2@a:1",
        BACKEND "admin_token: hunter2",
    };
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        struct config_error error = error_of(texts[i]);
        cr_expect_null(strstr(error.text, "hunter2"), "%s", error.text);
    }
}

Test(config_errors, text_in_a_message_is_escaped_and_short) {
    expect_error(BACKEND "threads: \"a\\n\\e[1m\"", 2, "\"a\\x0a\\x1b[1m\"");
    char text[1200];
    snprintf(text, sizeof text, BACKEND "threads: x%01100d", 0);
    expect_error(text, 2, "000...\" is not a whole number; write digits");
}

Test(config_errors, bad_addresses_on_the_command_line) {
    struct config_error error;
    cr_assert_null(config_for_backend("redis://:hunter2@a:1", NULL, &error));
    cr_expect_not_null(strstr(error.text, "--backend: the address (not shown) is a URL"));
    cr_assert_null(config_for_backend("a:1", "7379", &error));
    cr_expect_not_null(strstr(error.text, "--listen: the address \"7379\" lacks a host"));
    cr_assert_null(config_for_backend("127.0.0.1:7379", NULL, &error));
    cr_expect_not_null(strstr(error.text, "forward to itself"));
}
