#include "keycap/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

enum { LINES_A_SECOND = 10 };

static void write_with_time(const char *line) {
    struct timespec now;
    struct tm parts;
    char date[32];
    clock_gettime(CLOCK_REALTIME, &now);
    (void)strftime(date, sizeof date, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    (void)fprintf(stderr, "%s.%03ldZ %s\n", date, now.tv_nsec / 1000000, line);
}

static void (*take_line)(const char *line) = write_with_time;

void log_divert(void (*take)(const char *line)) {
    take_line = take;
}

void log_line(const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    take_line(message);
}

bool log_allowed(enum log_topic topic) {
    static struct {
        _Atomic time_t second;
        _Atomic int lines;
    } allowances[LOG_TOPICS];

    time_t now = time(NULL);
    if (allowances[topic].second != now && atomic_exchange(&allowances[topic].second, now) != now)
        allowances[topic].lines = 0;
    return allowances[topic].lines < LINES_A_SECOND && allowances[topic].lines++ < LINES_A_SECOND;
}

struct quoted quote(struct span bytes) {
    static const char hex[] = "0123456789abcdef";
    struct quoted quoted;
    char *out = quoted.text;
    const char *last = quoted.text + sizeof quoted.text - sizeof "\\xff\"...";
    size_t i = 0;
    *out++ = '"';
    for (; i < bytes.len && out < last; i++) {
        unsigned char byte = (unsigned char)bytes.data[i];
        if (byte < ' ' || byte > '~') {
            *out++ = '\\';
            *out++ = 'x';
            *out++ = hex[byte >> 4];
            *out++ = hex[byte & 15];
            continue;
        }
        if (byte == '"' || byte == '\\')
            *out++ = '\\';
        *out++ = (char)byte;
    }
    const char *end = i < bytes.len ? "\"..." : "\"";
    memcpy(out, end, strlen(end) + 1);
    return quoted;
}
