/* Child processes and their files. A child dies with the thread that started it. */
#ifndef TESTS_SUPPORT_PROCESS_H
#define TESTS_SUPPORT_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* A new folder, removed when the test ends. */
const char *temp_folder(void);
void write_file(const char *path, const char *content);
/* The content lasts until the test ends. */
char *read_file(const char *path);

/* Starts argv[0], found on PATH, with its output and errors written to `log_path`. */
pid_t process_start(const char *const argv[], const char *log_path);
/* Whether it has not yet exited. The exit status stays for process_wait. */
bool process_runs(pid_t pid);
/* The exit code, or 128 plus the signal. A child that outlasts PATIENCE_MS is killed. */
int process_wait(pid_t pid);
/* Kills *pid, unless it is 0, waits for it and sets it to 0. */
void process_kill(pid_t *pid);
/* Runs a program to its end. Returns what process_wait does, and its output in *output. */
int process_run(const char *const argv[], const char **output);

#endif
