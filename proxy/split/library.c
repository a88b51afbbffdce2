/* Joins the Lua files into the one script that Redis keeps. */
#include "internal.h"
#include "keycap/script.h"

#include <openssl/sha.h>
#include <stdio.h>

#define MODULES(X)                                                                                 \
    X(rights)                                                                                      \
    X(tree)                                                                                        \
    X(head)                                                                                        \
    X(items)                                                                                       \
    X(balance)                                                                                     \
    X(hashed)                                                                                      \
    X(parts) X(ordered) X(search) X(scored) X(strings) X(keys) X(results) X(totals) X(upkeep)
#define DECLARE(name) extern const char name##_lua[];
#define LIST(name) {#name, name##_lua},

MODULES(DECLARE)
extern const char script_lua[], direct_lua[];

/* Takes the text, and appends `source` to it. */
static struct script script_of(struct text *text, const char *source) {
    unsigned char digest[SHA_DIGEST_LENGTH];
    script_write(text, source, NULL, 0);
    struct span whole = text_slice(text).bytes;
    struct script script = {.source = mem_copy(whole.data, whole.len)};
    SHA1((const unsigned char *)whole.data, whole.len, digest);
    for (size_t i = 0; i < sizeof digest; i++)
        (void)snprintf(script.sha + 2 * i, 3, "%02x", digest[i]);
    text_release(text);
    return script;
}

void script_write_call(const struct script *script, bool with_source, struct text *out) {
    write_word(out, with_source ? "EVAL" : "EVALSHA");
    write_word(out, with_source ? script->source : script->sha);
}

void library_build(struct splits *splits) {
    static const char *const modules[][2] = {MODULES(LIST)};
    struct text script = {0};
    /* One function, so that a call makes only the modules that it uses. */
    text_append(&script, SPAN("local function module(name,...)"));
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        text_printf(&script, "if name=='%s' then return(function(...)", modules[i][0]);
        script_write(&script, modules[i][1], NULL, 0);
        text_append(&script, SPAN(" end)(...)end\n"));
    }
    text_append(&script, SPAN("end\n"));
    splits->script = script_of(&script, script_lua);
    splits->direct_script = script_of(&script, direct_lua);
}
