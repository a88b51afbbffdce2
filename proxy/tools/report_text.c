/* Numbers and names as the reports spell them. */
#include "keycap/memory.h"
#include "tools/report_parts.h"

#include <inttypes.h>
#include <jansson.h>
#include <openssl/evp.h>
#include <time.h>

struct figure figure_count(int64_t count) {
    char digits[24];
    int len = snprintf(digits, sizeof digits, "%" PRIu64, (uint64_t)count);
    struct figure figure = {""};
    char *out = figure.text;
    for (int i = 0; i < len; i++) {
        if (i > 0 && (len - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits[i];
    }
    return figure;
}

struct figure figure_bytes(int64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1023.95 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1024;
    struct figure figure;
    snprintf(figure.text, sizeof figure.text, "%.*f %s", unit > 0, amount, units[unit]);
    return figure;
}

struct figure figure_time(int64_t unix_ms) {
    const int64_t end_of_year_9999 = 253402300799999;
    unix_ms = max_i64(0, min_i64(unix_ms, end_of_year_9999));
    time_t seconds = unix_ms / 1000;
    struct tm parts;
    struct figure figure;
    size_t len = strftime(figure.text, sizeof figure.text, "%FT%T", gmtime_r(&seconds, &parts));
    snprintf(figure.text + len, sizeof figure.text - len, ".%03dZ", (int)(unix_ms % 1000));
    return figure;
}

/* U+0080 to U+009F, and the marks from U+2028 that end a line or turn its direction. */
static bool is_unicode_control(const unsigned char *at) {
    if (at[0] == 0xc2)
        return at[1] < 0xa0;
    return at[0] == 0xe2 && ((at[1] == 0x80 && at[2] >= 0xa8 && at[2] <= 0xae) ||
                             (at[1] == 0x81 && at[2] >= 0xa6 && at[2] <= 0xa9));
}

static bool is_harmless_utf8(struct span name) {
    json_t *string = json_stringn(name.data, name.len);
    bool harmless = string != NULL;
    json_decref(string);
    for (size_t i = 0; harmless && i < name.len; i++)
        harmless = !is_unicode_control((const unsigned char *)name.data + i);
    return harmless;
}

char *name_as_text(struct span name) {
    bool keep_utf8 = is_harmless_utf8(name);
    char *text = mem_zalloc(name.len * strlen("\\xff") + 1);
    char *out = text;
    for (size_t i = 0; i < name.len; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        bool printable = byte >= 0x80 ? keep_utf8 : byte >= ' ' && byte <= '~';
        bool starts_formula = i == 0 && strchr("=+-@ ", byte);
        if (!printable || starts_formula)
            out += snprintf(out, sizeof "\\xff", "\\x%02x", byte);
        else
            *out++ = (char)byte;
        if (byte == '\\')
            *out++ = '\\';
    }
    return text;
}

char *name_as_base64(struct span name) {
    unsigned char *text = mem_zalloc((name.len / 3 + 1) * 4 + 1);
    EVP_EncodeBlock(text, (const unsigned char *)name.data, (int)name.len);
    return (char *)text;
}
