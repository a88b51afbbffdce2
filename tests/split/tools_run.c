#include "split/tools_run.h"

enum { MOST_WORDS = 16 };

pid_t split_tool_start(const struct split_rig *rig, const char *command, const char *log_path) {
    const char *argv[MOST_WORDS] = {KEYCAP_BINARY};
    size_t count = 1;
    for (char *rest = text("%s", command); rest && count < MOST_WORDS - 3;)
        argv[count++] = strsep(&rest, " ");
    bool needs_rules = strncmp(command, "split", strlen("split")) == 0;
    argv[count++] = needs_rules ? "--config" : "--backend";
    argv[count] = needs_rules ? rig->proxy->config_path : text("127.0.0.1:%d", rig->redis->port);
    return process_start(argv, log_path);
}

void split_tool_run(const struct split_rig *rig, const char *command) {
    if (split_control_run())
        return;
    const char *log_path = text("%s/output", temp_folder());
    int status = process_wait(split_tool_start(rig, command, log_path));
    const char *output = read_file(log_path);
    REQUIRE(status == 0 && *output, "keycap %s exited with %d: %s", command, status, output);
}
