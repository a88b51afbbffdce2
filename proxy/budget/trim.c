/* The command that cuts each type. */
#include "internal.h"

static const struct trim {
    const char *command;
    const char *word;  /* takes the place of the first number; may be NULL */
    int numbers[2][2]; /* each is a + b * the elements to keep */
} trims[TRIMS] = {
    [TRIM_LIST_TAIL] = {"LTRIM", NULL, {{0, 0}, {-1, 1}}},
    [TRIM_LIST_HEAD] = {"LTRIM", NULL, {{0, -1}, {-1, 0}}},
    [TRIM_LOWEST] = {"ZREMRANGEBYRANK", NULL, {{0, 0}, {-1, -1}}},
    [TRIM_HIGHEST] = {"ZREMRANGEBYRANK", NULL, {{0, 1}, {-1, 0}}},
    [TRIM_OLDEST] = {"XTRIM", "MAXLEN", {{0, 1}}},
};

enum trim_end trim_for(const struct rule *rule, enum value_type type, unsigned change_flags) {
    if (type == TYPE_LIST)
        return change_flags & AT_HEAD ? TRIM_LIST_TAIL : TRIM_LIST_HEAD;
    if (type == TYPE_ZSET)
        return rule->keep == KEEP_HIGHEST ? TRIM_LOWEST : TRIM_HIGHEST;
    return TRIM_OLDEST;
}

void trim_write(struct text *out, enum trim_end end, struct span key, int64_t keep) {
    const struct trim *trim = &trims[end];
    write_header(out, '*', 4);
    write_word(out, trim->command);
    write_bulk(out, key);
    if (trim->word)
        write_word(out, trim->word);
    for (int i = 0; i < (trim->word ? 1 : 2); i++)
        write_number(out, trim->numbers[i][0] + trim->numbers[i][1] * keep);
}

void trim_write_lua(struct text *out, enum trim_end end) {
    const struct trim *trim = &trims[end];
    text_printf(out, "'%s',key", trim->command);
    if (trim->word)
        text_printf(out, ",'%s'", trim->word);
    /* The sum keeps a zero from being -0. */
    for (int i = 0; i < (trim->word ? 1 : 2); i++)
        text_printf(out, ",%d+keep*%d", trim->numbers[i][0], trim->numbers[i][1]);
}
