/* A Redis module whose TEST.PUSH KEY ELEMENT grows a list: a command that keycap cannot know.
 * It looks its few functions up by name, since Debian ships no header for modules. */

typedef int command_function(void *context, void **arguments, int count);

int RedisModule_OnLoad(void *context, void **arguments, int count);

static void *(*call)(void *context, const char *command, const char *format, ...);
static int (*reply_with)(void *context, void *reply);
static void (*free_reply)(void *reply);

static int push(void *context, void **arguments, int count) {
    void *reply = call(context, "RPUSH", "v", arguments + 1, (unsigned long)count - 1);
    int status = reply_with(context, reply);
    free_reply(reply);
    return status;
}

int RedisModule_OnLoad(void *context, void **arguments, int count) {
    (void)arguments, (void)count;
    int (*look_up)(const char *name, void *function) = *(int (**)(const char *, void *))context;
    void (*name_module)(void *context, const char *name, int version, int api_version);
    int (*create_command)(void *context, const char *name, command_function *function,
                          const char *flags, int first_key, int last_key, int key_step);
    look_up("RedisModule_SetModuleAttribs", &name_module);
    look_up("RedisModule_CreateCommand", &create_command);
    look_up("RedisModule_Call", &call);
    look_up("RedisModule_ReplyWithCallReply", &reply_with);
    look_up("RedisModule_FreeCallReply", &free_reply);
    name_module(context, "test", 1, 1);
    return create_command(context, "test.push", push, "write deny-oom", 1, 1, 1);
}
