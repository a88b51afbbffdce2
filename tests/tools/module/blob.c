/* A Redis module whose TEST.BLOB KEY makes a key of its own type. That key, and the module itself,
 * save one field of each kind. It looks its functions up by name: Debian ships no header. */
#include <stddef.h>
#include <stdint.h>

enum { FOR_WRITING = 2, BEFORE_AND_AFTER_KEYS = 3 };

struct type_methods {
    uint64_t version;
    void *load;
    void (*save)(void *io, void *value);
    void *rewrite, *memory, *digest;
    void (*release)(void *value);
    void *load_own;
    void (*save_own)(void *io, int when);
    int when_to_save_own;
};

typedef int command_function(void *context, void **arguments, int count);

int RedisModule_OnLoad(void *context, void **arguments, int count);

static int (*look_up)(const char *name, void *function);
static void *blob_type;
static char blob[50000];

#define CALL(name, result, parameters, ...)                                                        \
    (look_up("RedisModule_" name, &found.pointer),                                                 \
     ((result(*) parameters)found.function)(__VA_ARGS__))

static union {
    void *pointer;
    void (*function)(void);
} found;

static void save(void *io, void *value) {
    CALL("SaveSigned", void, (void *, int64_t), io, -5);
    CALL("SaveUnsigned", void, (void *, uint64_t), io, 70000);
    CALL("SaveFloat", void, (void *, float), io, 1.5F);
    CALL("SaveDouble", void, (void *, double), io, 2.5);
    CALL("SaveStringBuffer", void, (void *, const char *, size_t), io, value, sizeof blob);
}

static void save_own(void *io, int when) {
    (void)when;
    save(io, blob);
}

static void release(void *value) {
    (void)value;
}

static int make_blob(void *context, void **arguments, int count) {
    void *key =
        CALL("OpenKey", void *, (void *, void *, int), context, arguments[count - 1], FOR_WRITING);
    CALL("ModuleTypeSetValue", int, (void *, void *, void *), key, blob_type, blob);
    CALL("CloseKey", void, (void *), key);
    return CALL("ReplyWithLongLong", int, (void *, long long), context, 1);
}

int RedisModule_OnLoad(void *context, void **arguments, int count) {
    (void)arguments, (void)count;
    struct type_methods methods = {2, .save = save, .release = release, .save_own = save_own,
                                   .when_to_save_own = BEFORE_AND_AFTER_KEYS};
    look_up = *(int (**)(const char *, void *))context;
    CALL("SetModuleAttribs", void, (void *, const char *, int, int), context, "blob", 1, 1);
    blob_type = CALL("CreateDataType", void *, (void *, const char *, int, void *), context,
                     "test-blob", 1, &methods);
    return CALL("CreateCommand", int,
                (void *, const char *, command_function *, const char *, int, int, int), context,
                "test.blob", make_blob, "write", 1, 1, 1);
}
