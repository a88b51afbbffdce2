/* Joins the Lua files into the one script that Redis keeps. */
#include "internal.h"
#include "keycap/script.h"

#include <openssl/sha.h>
#include <stdio.h>

#define MODULES(X)                                                                                 \
    X(rights)                                                                                      \
    X(tree)                                                                                        \
    X(head)                                                                                        \
    X(items) X(balance) X(hashed) X(parts) X(ordered) X(search) X(scored) X(strings) X(keys)       \
        X(results) X(totals) X(upkeep)
#define DECLARE(name) extern const char name##_lua[];
#define LIST(name) {#name, name##_lua},

MODULES(DECLARE)
extern const char script_lua[];

void library_build(struct splits *splits) {
    static const char *const modules[][2] = {MODULES(LIST)};
    struct text script = {0};
    unsigned char digest[SHA_DIGEST_LENGTH];
    /* One function, so that a call makes only the modules that it uses. */
    text_append(&script, SPAN("local function module(name,...)"));
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        text_printf(&script, "if name=='%s' then return(function(...)", modules[i][0]);
        script_write(&script, modules[i][1], NULL, 0);
        text_append(&script, SPAN(" end)(...)end\n"));
    }
    text_append(&script, SPAN("end\n"));
    script_write(&script, script_lua, NULL, 0);
    splits->script_len = text_slice(&script).bytes.len;
    splits->script = mem_copy(text_slice(&script).bytes.data, splits->script_len);
    text_release(&script);
    SHA1((const unsigned char *)splits->script, splits->script_len, digest);
    for (size_t i = 0; i < sizeof digest; i++)
        (void)snprintf(splits->sha + 2 * i, 3, "%02x", digest[i]);
}
