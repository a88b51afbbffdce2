/* The state that the control thread and the workers share. */
#include "internal.h"

struct node *directory_node(struct directory *directory, struct span host, uint16_t port) {
    struct node *node = NULL;
    pthread_mutex_lock(&directory->lock);
    for (size_t i = 0; i < directory->node_count && !node; i++) {
        struct node *known = directory->nodes[i];
        if (known->port == port && span_equals(span_of(known->host), host))
            node = known;
    }
    if (!node && directory->node_count < NO_NODE) {
        node = mem_zalloc(sizeof *node);
        node->id = (uint16_t)directory->node_count;
        node->host = mem_copy(host.data, host.len);
        node->port = port;
        node->name = address_text(node->host, port);
        node->announced_at = INT64_MAX;
        socket_address_parse(&node->address, node->host, port);
        directory->nodes[directory->node_count++] = node;
    }
    pthread_mutex_unlock(&directory->lock);
    return node;
}

struct socket_address directory_address(struct directory *directory, const struct node *node) {
    pthread_mutex_lock(&directory->lock);
    struct socket_address address = node->address;
    pthread_mutex_unlock(&directory->lock);
    return address;
}

static void raise_flag(struct directory *directory, _Atomic bool *flag) {
    if (!atomic_exchange(flag, true))
        loop_post(directory->control_loop, &directory->control_wake);
}

void directory_suspect(struct directory *directory, struct node *node) {
    raise_flag(directory, &node->suspect);
}

void directory_doubt_topology(struct directory *directory) {
    raise_flag(directory, &directory->wants_topology);
}

void directory_doubt_commands(struct directory *directory) {
    raise_flag(directory, &directory->wants_commands);
}

void directory_offer_login(struct directory *directory, const struct login *login) {
    pthread_mutex_lock(&directory->lock);
    free(directory->offered_user);
    free(directory->offered_password);
    directory->offered_user = login->user.data ? mem_copy(login->user.data, login->user.len) : NULL;
    directory->offered_password = mem_copy(login->password.data, login->password.len);
    pthread_mutex_unlock(&directory->lock);
    loop_post(directory->control_loop, &directory->control_wake);
}

void directory_publish(struct directory *directory, const struct topology *topology) {
    pthread_mutex_lock(&directory->lock);
    directory->topology = *topology;
    for (struct router *router = directory->routers; router; router = router->next)
        loop_post(router->loop, &router->topology_task);
    pthread_mutex_unlock(&directory->lock);
}

bool topology_has_primary(const struct topology *topology, uint16_t node) {
    for (size_t i = 0; i < topology->primary_count; i++) {
        if (topology->primaries[i] == node)
            return true;
    }
    return false;
}
