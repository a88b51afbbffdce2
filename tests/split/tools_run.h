/* Runs `keycap split`, `merge` and `gc`. A control run leaves them out. */
#ifndef TESTS_SPLIT_TOOLS_RUN_H
#define TESTS_SPLIT_TOOLS_RUN_H

#include "split/rig.h"

/* `command` is split at spaces: "merge --prefix k:". `split` is given the configuration of the
 * rig's keycap, which need not run, and the others only the backend's address. */
pid_t split_tool_start(const struct split_rig *rig, const char *command, const char *log_path);
/* The tool must exit with 0 and print something. */
void split_tool_run(const struct split_rig *rig, const char *command);

#endif
