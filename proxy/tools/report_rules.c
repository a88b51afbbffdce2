/* `--suggest`: a configuration with a rule for each of the biggest prefixes. */
#include "keycap/config.h"
#include "keycap/log.h"
#include "tools/report_parts.h"

#include <stdlib.h>

enum { LEAST_KIB = 64, MOST_KIB = USUAL_MAX_BYTES / 1024, HEADROOM = 4 };

/* quote() escapes as YAML does, except that YAML's \xNN is a character and not a byte. */
static void write_prefix(struct span prefix, FILE *out) {
    struct quoted quoted = quote(prefix);
    if (!strstr(quoted.text, "\\x") && quoted.text[strlen(quoted.text) - 1] == '"') {
        fprintf(out, "  - prefix: %s\n", quoted.text);
        return;
    }
    char *base64 = name_as_base64(prefix);
    fprintf(out, "  - prefix: !!binary %s # %s\n", base64, quoted.text);
    free(base64);
}

static void write_rule(struct span prefix, int kib, FILE *out) {
    write_prefix(prefix, out);
    fprintf(out, "    max_elements: %d\n    max_bytes: %d%s\n    action: observe\n",
            USUAL_MAX_ELEMENTS, kib % 1024 ? kib : kib / 1024, kib % 1024 ? "KiB" : "MiB");
}

static void write_rule_for(const struct prefix_total *total, FILE *out) {
    int64_t biggest = total->biggest;
    int kib = LEAST_KIB;
    while (kib < MOST_KIB && kib * 1024 / HEADROOM < biggest)
        kib *= 2;
    fprintf(out, "  # Keys: %s. Redis memory: %s, and %s for the biggest%s.\n",
            figure_count(total->keys).text, figure_bytes(total->row.memory).text,
            figure_bytes(biggest).text, biggest > kib * 1024 ? ", which is over max_bytes" : "");
    write_rule(total->row.name, kib, out);
}

static void write_addresses(const char *backend, FILE *out) {
    backend = backend ? backend : "127.0.0.1:6379";
    const char *port = strrchr(backend, ':');
    /* keycap may not listen where its backend does. */
    fprintf(out, "listen: 127.0.0.1:%s\n", port && strcmp(port, ":7379") == 0 ? "7378" : "7379");
    fprintf(out, "backend:\n  nodes: [%s]\n", quote(span_of(backend)).text);
}

void report_write_rules(const struct report *report, FILE *out) {
    fprintf(out,
            "# Starter rules for %s. They only observe.\n"
            "# Once a rule's limits fit, set its action to reject, trim or split.\n",
            quote(span_of(report->options.source)).text);
    write_addresses(report->options.backend, out);
    fputs("rules:\n", out);
    size_t shown = 0;
    for (const struct prefix_total *total = NULL;
         (total = report_next_prefix(report, total, &shown));) {
        if (total->row.name.len > 0)
            write_rule_for(total, out);
    }
    fputs("  # Every other key.\n", out);
    write_rule(SPAN(""), MOST_KIB, out);
}
