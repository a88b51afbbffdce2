/* What a valid configuration reads as. */
#include <criterion/criterion.h>
#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config/file.h"
#include "config/section.h"
#include "keycap/config.h"

#define BACKEND "backend: {nodes: [127.0.0.1:6379]}\n"
#define READABLE KEYCAP_SOURCE_DIR "/LICENSE"

static struct config *config;
static struct config_error error;

static void release(void) {
    config_free(config);
    config = NULL;
}

TestSuite(config, .fini = release);

static void parse_bytes(const char *text, size_t len) {
    release();
    config = config_parse("test.yaml", text, len, &error);
    cr_assert_not_null(config, "%s", error.text);
}

static void parse(const char *text) {
    parse_bytes(text, strlen(text));
}

static void expect_address(const struct address *address, const char *host, uint16_t port) {
    cr_expect_str_eq(address->host, host);
    cr_expect_eq(address->port, port);
}

Test(config, defaults) {
    parse(BACKEND "limits:\nrules:\n");
    cr_assert_eq(config->listen.count, 1);
    expect_address(config->listen.items, "127.0.0.1", 7379);
    cr_expect_null(config->announce.host);
    cr_expect(config->protected_mode);
    cr_expect_not(config->tls.enabled || config->backend.tls.enabled || config->policy.dry_run);
    cr_expect_eq(config->backend.timeout_ms, 5000);
    cr_expect_eq(config->backend.on_failure, ON_FAILURE_BY_BACKEND);
    cr_expect_null(config->backend.login.password);
    cr_expect_eq(config->limits.memory, 1073741824);
    cr_expect_eq(config->limits.request_bytes, 536870912);
    cr_expect_eq(config->limits.clients, 10000);
    cr_expect_null(policy_match(&config->policy, "k", 1));
}

Test(config, threads_default_to_the_processors_allowed) {
    cpu_set_t allowed;
    cr_assert_eq(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    parse(BACKEND);
    cr_expect_eq(config->threads, (unsigned)CPU_COUNT(&allowed));

    CPU_ZERO(&allowed);
    CPU_SET(sched_getcpu(), &allowed);
    cr_assert_eq(sched_setaffinity(0, sizeof allowed, &allowed), 0);
    parse(BACKEND);
    cr_expect_eq(config->threads, 1);
}

Test(config, request_bytes_default_to_half_of_a_small_memory) {
    parse(BACKEND "limits: {memory: 128MiB}");
    cr_expect_eq(config->limits.request_bytes, 64 << 20);
    parse(BACKEND "limits: {memory: 8GiB}");
    cr_expect_eq(config->limits.request_bytes, 512 << 20);
}

Test(config, top_level_settings) {
    parse(BACKEND "listen: [0.0.0.0:1, '[::]:2', unix:/run/k.sock]\n"
                  "announce: proxy.example:3\n"
                  "threads: 7\n"
                  "protected_mode: No\n"
                  "dry_run: TRUE\n"
                  "tls: {cert: '" READABLE "', key: '" KEYCAP_SOURCE_DIR "/CMakeLists.txt'}\n"
                  "limits: {request_bytes: 2m, memory: 4 m, clients: 12}\n");
    cr_assert_eq(config->listen.count, 3);
    expect_address(&config->listen.items[0], "0.0.0.0", 1);
    expect_address(&config->listen.items[1], "::", 2);
    expect_address(&config->listen.items[2], "/run/k.sock", 0);
    expect_address(&config->announce, "proxy.example", 3);
    cr_expect_eq(config->threads, 7);
    cr_expect(!config->protected_mode && config->policy.dry_run && config->tls.enabled);
    cr_expect_str_eq(config->tls.cert, READABLE);
    cr_expect_str_eq(config->tls.key, KEYCAP_SOURCE_DIR "/CMakeLists.txt");
    cr_expect_null(config->tls.ca);
    cr_expect_eq(config->limits.memory, 4000000);
    cr_expect_eq(config->limits.request_bytes, 2000000);
    cr_expect_eq(config->limits.clients, 12);
}

Test(config, backend_settings) {
    parse("backend:\n"
          "  nodes: [a:1, b:2]\n"
          "  timeout: 1.5s\n"
          "  on_failure: Error\n"
          "  username: me\n"
          "  password: 007\n"
          "  sentinel_master: main\n"
          "  sentinel_username: watcher\n"
          "  sentinel_password: 'a #b'\n"
          "  tls: {ca: '" READABLE "'}\n");
    cr_assert_eq(config->backend.nodes.count, 2);
    expect_address(&config->backend.nodes.items[1], "b", 2);
    cr_expect_eq(config->backend.timeout_ms, 1500);
    cr_expect_eq(config->backend.on_failure, ON_FAILURE_ERROR);
    cr_expect_str_eq(config->backend.login.username, "me");
    cr_expect_str_eq(config->backend.login.password, "007");
    cr_expect_str_eq(config->backend.sentinel_master, "main");
    cr_expect_str_eq(config->backend.sentinel_login.username, "watcher");
    cr_expect_str_eq(config->backend.sentinel_login.password, "a #b");
    cr_expect(config->backend.tls.enabled);
    cr_expect_str_eq(config->backend.tls.ca, READABLE);
}

Test(config, backend_tls_needs_no_files) {
    parse("backend: {nodes: a:1, tls: true}");
    cr_expect(config->backend.tls.enabled);
    parse("backend: {nodes: a:1, tls: {}}");
    cr_expect(config->backend.tls.enabled);
    parse("backend: {nodes: a:1, tls: false}");
    cr_expect_not(config->backend.tls.enabled);
}

Test(config, rule_settings) {
    parse(BACKEND "rules:\n"
                  "  - {prefix: a, max_elements: 1, max_bytes: 2, max_element_bytes: 3,\n"
                  "     max_reply_elements: 4, max_reply_bytes: 5}\n"
                  "  - {prefix: b, max_elements: 9, action: trim, keep: lowest, slack: 5%}\n"
                  "  - {prefix: '', action: exempt}\n");
    cr_assert_eq(config->policy.rule_count, 3);
    const struct rule *a = policy_match(&config->policy, "a1", 2);
    cr_expect(a->max_elements == 1 && a->max_bytes == 2 && a->max_element_bytes == 3);
    cr_expect(a->max_reply_elements == 4 && a->max_reply_bytes == 5);
    cr_expect(a->action == ACTION_REJECT && a->keep == KEEP_UNSET);
    cr_expect(a->warn_at == 0.8 && a->slack == 0);
    const struct rule *b = policy_match(&config->policy, "b", 1);
    cr_expect(b->action == ACTION_TRIM && b->keep == KEEP_LOWEST && b->slack == 0.05);
    cr_expect_eq(policy_match(&config->policy, "c", 1)->action, ACTION_EXEMPT);
}

Test(config, warn_at_is_inherited_wherever_it_stands) {
    parse(BACKEND "rules: [{prefix: a, max_bytes: 1}, {prefix: b, max_bytes: 1, warn_at: 100%}]\n"
                  "warn_at: 50%\n");
    cr_expect_eq(config->policy.rules[0].warn_at, 0.5);
    cr_expect_eq(config->policy.rules[1].warn_at, 1.0);
}

Test(config, a_prefix_may_hold_any_byte) {
    parse(BACKEND "rules:\n"
                  "  - {prefix: \"a\\0b\", max_bytes: &size 1k}\n"
                  "  - {prefix: !!binary rO0ABQ==, max_bytes: *size}\n");
    cr_expect_eq(policy_match(&config->policy, "a\0bc", 4), &config->policy.rules[0]);
    cr_expect_null(policy_match(&config->policy, "a\0c", 3));
    cr_expect_eq(policy_match(&config->policy, "\xac\xed\x00\x05t", 5), &config->policy.rules[1]);
    cr_expect_eq(config->policy.rules[1].prefix_len, 4);
    cr_expect_eq(config->policy.rules[1].max_bytes, 1000);
}

Test(config, files_as_editors_save_them) {
    parse("\xef\xbb\xbf---\r\nbackend:\r\n  nodes: a:1\t# note\r\n...\r\n");
    expect_address(config->backend.nodes.items, "a", 1);
    parse("backend: {nodes: b:2}\n---\n");
    expect_address(config->backend.nodes.items, "b", 2);
    static const uint_least16_t utf16[] = u"\ufeffbackend:\r\n  nodes: c:3\r\n";
    parse_bytes((const char *)utf16, sizeof utf16 - sizeof *utf16);
    expect_address(config->backend.nodes.items, "c", 3);
}

static void load_password_file(const char *content) {
    char path[] = "/tmp/keycap-password-XXXXXX";
    int file = mkstemp(path);
    cr_assert_geq(dprintf(file, "%s", content), 0);
    close(file);
    char text[128];
    snprintf(text, sizeof text, "backend: {nodes: a:1, password_file: %s}", path);
    release();
    config = config_parse("test.yaml", text, strlen(text), &error);
    unlink(path);
}

Test(config, a_password_file_loses_only_its_line_ending) {
    static const char *const contents[] = {" se cret ", " se cret \n", " se cret \r\n\r\n"};
    for (size_t i = 0; i < sizeof contents / sizeof *contents; i++) {
        load_password_file(contents[i]);
        cr_assert_not_null(config, "%s", error.text);
        cr_expect_str_eq(config->backend.login.password, " se cret ");
    }
}

Test(config, a_password_file_holds_exactly_one_line) {
    static const char *const contents[] = {"", "\n", "user\nsecret\n"};
    for (size_t i = 0; i < sizeof contents / sizeof *contents; i++) {
        load_password_file(contents[i]);
        cr_assert_null(config);
        cr_expect_not_null(strstr(error.text, "must hold one line"), "%s", error.text);
        cr_expect_null(strstr(error.text, "secret"));
    }
}

Test(config, a_split_rule) {
    parse("backend: {nodes: a:1}\nrules: [{prefix: p, action: split, max_bytes: 1k, compress: true,"
          " max_total_bytes: 1k, max_total_elements: 7}]");
    const struct rule *rule = config->policy.rules;
    cr_expect(rule->action == ACTION_SPLIT && rule->compress);
    cr_expect(rule->max_total_bytes == 1000 && rule->max_total_elements == 7);
}

Test(config, a_local_admin_address_needs_no_token) {
    parse("backend: {nodes: a:1}\nadmin: 127.8.0.1:80");
    expect_address(&config->admin, "127.8.0.1", 80);
    parse("backend: {nodes: a:1}\nadmin: '[::1]:80'");
    parse("backend: {nodes: a:1}\nadmin: localhost:80");
    parse("backend: {nodes: a:1}\nadmin: unix:/run/a.sock");
    cr_expect_null(config->admin_token);
    parse("backend: {nodes: a:1}\nadmin: 0.0.0.0:80\nadmin_token: s3cret");
    cr_expect_str_eq(config->admin_token, "s3cret");
}

Test(config, with_no_file_every_key_is_observed) {
    config = config_for_backend("redis:6379", "unix:/run/k.sock", &error);
    cr_assert_not_null(config, "%s", error.text);
    expect_address(config->backend.nodes.items, "redis", 6379);
    expect_address(config->listen.items, "/run/k.sock", 0);
    const struct rule *rule = policy_match(&config->policy, "", 0);
    cr_assert_not_null(rule);
    cr_expect_eq(rule->action, ACTION_OBSERVE);
    cr_expect(rule->max_elements == 5000 && rule->max_bytes == 1048576 && rule->warn_at == 0.8);
}

Test(config, every_example_loads) {
    glob_t examples;
    cr_assert_eq(glob(KEYCAP_SOURCE_DIR "/conf/*.yaml", 0, NULL, &examples), 0);
    for (size_t i = 0; i < examples.gl_pathc; i++) {
        release();
        config = config_load(examples.gl_pathv[i], &error);
        cr_assert_not_null(config, "%s", error.text);
        cr_expect_gt(config->policy.rule_count, 0);
    }
    globfree(&examples);
}

Test(config, job_queue_examples_refuse_nothing) {
    static const char *const examples[] = {
        KEYCAP_SOURCE_DIR "/conf/celery.yaml", KEYCAP_SOURCE_DIR "/conf/sidekiq.yaml",
        KEYCAP_SOURCE_DIR "/conf/rq.yaml", KEYCAP_SOURCE_DIR "/conf/bullmq.yaml"};
    for (size_t i = 0; i < sizeof examples / sizeof *examples; i++) {
        release();
        config = config_load(examples[i], &error);
        cr_assert_not_null(config, "%s", error.text);
        for (size_t j = 0; j < config->policy.rule_count; j++) {
            enum rule_action action = config->policy.rules[j].action;
            cr_expect(action == ACTION_OBSERVE || action == ACTION_EXEMPT, "%s", examples[i]);
        }
    }
}

static void expect_every_setting_in(const char *path, const char *before, const char *after) {
    size_t len = 0;
    char *text = config_read_file(path, &len);
    cr_assert_not_null(text, "%s", path);
    for (const struct section *const *section = config_sections; *section != NULL; section++) {
        for (const struct setting *setting = (*section)->settings; setting->name; setting++) {
            char mention[64];
            snprintf(mention, sizeof mention, "%s%s%s", before, setting->name, after);
            cr_expect(strstr(text, mention) != NULL, "%s lacks %s", path, mention);
        }
    }
    free(text);
}

Test(config, every_setting_is_documented) {
    expect_every_setting_in(KEYCAP_SOURCE_DIR "/conf/keycap.yaml", "", ":");
    expect_every_setting_in(KEYCAP_SOURCE_DIR "/docs/configuration.md", "`", "`");
}
