#include "faults/background.h"

enum { REST_MS = 10 };

static void *repeat_steps(void *subject) {
    struct background *self = subject;
    for (int number = 0; number < BACKGROUND_STEPS && !self->stopping; number++) {
        if (self->step(self, number))
            self->good_steps++;
        sleep_ms(REST_MS);
    }
    return NULL;
}

static void join(void *subject) {
    struct background *background = subject;
    background->stopping = true;
    if (background->running)
        pthread_join(background->thread, NULL);
    background->running = false;
}

struct background *background_start(const struct proxy *proxy, background_step *step,
                                    void *subject) {
    struct background *background = scratch(sizeof *background);
    background->conn = conn_open(proxy->port);
    background->port = proxy->port;
    background->subject = subject;
    background->step = step;
    background->running = pthread_create(&background->thread, NULL, repeat_steps, background) == 0;
    REQUIRE(background->running, "cannot start a thread");
    defer(join, background);
    return background;
}

void background_complain(struct background *self, const char *complaint) {
    self->complaint = complaint;
    self->stopping = true;
}

static void require_no_complaint(struct background *background) {
    const char *complaint = background->complaint;
    REQUIRE(!complaint, "%s", complaint);
}

void background_await(struct background *background) {
    int enough = background->good_steps + 2;
    WAIT_UNTIL(background->good_steps >= enough || background->stopping);
    require_no_complaint(background);
}

void background_stop(struct background *background) {
    join(background);
    require_no_complaint(background);
}

static bool count_once(struct background *self, int number) {
    queue(self->conn, "INCR %s", (const char *)self->subject);
    struct reply *reply = try_receive(self->conn, PATIENCE_MS);
    if (reply && reply->type == ':' && reply->integer == number + 1)
        return true;
    const char *nothing = self->conn->closed ? "a close" : "no reply";
    background_complain(self, text("the well-behaved client expected %d, and got %.200s",
                                   number + 1, reply ? reply_show(reply) : nothing));
    return false;
}

struct background *witness_start(const struct proxy *proxy, const char *key) {
    struct background *witness = background_start(proxy, count_once, text("%s", key));
    background_await(witness);
    return witness;
}

void witness_finish(struct background *witness) {
    background_await(witness);
    background_stop(witness);
}
