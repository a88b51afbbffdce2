/* Assertions on replies, for any thread. Patterns are in reply_show's notation, where `*` stands
 * for any text: "+OK", ":3", "-BIGKEY *", "[a (nil)]". Those that read a reply return it. */
#ifndef TESTS_SUPPORT_EXPECT_H
#define TESTS_SUPPORT_EXPECT_H

#include "support/conn.h"

/* Sends a command and checks the next reply. */
#define EXPECT(conn, pattern, ...) expect_call(__FILE__, __LINE__, conn, pattern, __VA_ARGS__)
#define EXPECT_OK(conn, ...) EXPECT(conn, "+OK", __VA_ARGS__)

/* Checks the next replies, one for each pattern. */
#define EXPECT_NEXT(conn, ...)                                                                     \
    expect_next(__FILE__, __LINE__, conn, (const char *const[]){__VA_ARGS__, NULL})

/* Checks a reply that was already read. */
#define EXPECT_REPLY(reply, pattern) expect_reply(__FILE__, __LINE__, reply, pattern, "the reply")

/* Sends a command on both connections, and checks that the replies are the same bytes. */
#define EXPECT_SAME(conn, oracle, ...) expect_same(__FILE__, __LINE__, conn, oracle, __VA_ARGS__)

/* The other side closes without another reply. */
#define EXPECT_CLOSED(conn) expect_nothing(__FILE__, __LINE__, conn, PATIENCE_MS, true)
/* The connection stays open and silent for so long. */
#define EXPECT_SILENCE(conn, wait_ms) expect_nothing(__FILE__, __LINE__, conn, wait_ms, false)

bool same_bytes(const struct reply *one, const struct reply *other);

struct reply *expect_reply(const char *file, int line, struct reply *reply, const char *pattern,
                           const char *subject);
struct reply *expect_call(const char *file, int line, struct conn *conn, const char *pattern,
                          const char *format, ...) PRINTF_LIKE(5);
struct reply *expect_next(const char *file, int line, struct conn *conn,
                          const char *const patterns[]);
struct reply *expect_same(const char *file, int line, struct conn *conn, struct conn *oracle,
                          const char *format, ...) PRINTF_LIKE(5);
void expect_nothing(const char *file, int line, struct conn *conn, int wait_ms, bool closed);

#endif
