#include "support/process.h"

#include "support/bytes.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OPEN_FOLDERS = 8, EXIT_CANNOT_RUN = 127, EXIT_BY_SIGNAL = 128 };

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_folder(void *path) {
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

const char *temp_folder(void) {
    char *path = mkdtemp(text("%s/keycap-test-XXXXXX", P_tmpdir));
    REQUIRE(path, "cannot make a temporary folder");
    defer(remove_folder, path);
    return path;
}

void write_file(const char *path, const char *content) {
    FILE *file = fopen(path, "we");
    REQUIRE(file && fputs(content, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

char *read_file(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    REQUIRE(fd >= 0, "cannot read %s", path);
    struct bytes content = {0};
    ssize_t length = 0;
    while ((length = read(fd, bytes_reserve(&content, BUFSIZ), BUFSIZ)) > 0)
        content.length += (size_t)length;
    close(fd);
    char *copy = text("%.*s", (int)content.length, content.data);
    bytes_free(&content);
    return copy;
}

static _Noreturn void become(const char *const argv[], int log, pid_t parent) {
    union {
        const char *const *constant;
        char *const *for_exec;
    } words = {argv};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    /* An ignored SIGPIPE is inherited, and would hide a child that forgets to ignore it. */
    (void)signal(SIGPIPE, SIG_DFL);
    if (getppid() == parent)
        execvp(argv[0], words.for_exec);
    perror(argv[0]);
    _exit(EXIT_CANNOT_RUN);
}

pid_t process_start(const char *const argv[], const char *log_path) {
    int log = open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    REQUIRE(log >= 0, "cannot write %s", log_path);
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0)
        become(argv, log, parent);
    close(log);
    REQUIRE(pid > 0, "cannot start %s", argv[0]);
    return pid;
}

bool process_runs(pid_t pid) {
    siginfo_t exited = {0};
    return waitid(P_PID, (id_t)pid, &exited, WEXITED | WNOHANG | WNOWAIT) == 0 && !exited.si_pid;
}

int process_wait(pid_t pid) {
    REQUIRE(pid > 0, "the process is not running");
    for (long long deadline = now_ms() + PATIENCE_MS; process_runs(pid); sleep_ms(2))
        if (now_ms() > deadline)
            kill(pid, SIGKILL);
    int status = 0;
    REQUIRE(waitpid(pid, &status, 0) == pid, "process %d is not a child", pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_BY_SIGNAL + WTERMSIG(status);
}

void process_kill(pid_t *pid) {
    if (*pid <= 0)
        return;
    kill(*pid, SIGKILL);
    process_wait(*pid);
    *pid = 0;
}

int process_run(const char *const argv[], const char **output) {
    const char *log_path = text("%s/output", temp_folder());
    int status = process_wait(process_start(argv, log_path));
    *output = read_file(log_path);
    return status;
}
