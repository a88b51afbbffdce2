/* Host names, looked up without blocking. */
#include "control.h"

#include <event2/dns.h>

struct lookup {
    struct control *control;
    struct node *node;
    struct evdns_getaddrinfo_request *request;
    bool busy;
    size_t turn;
    struct lookup *next;
};

static void use_address(struct lookup *lookup, const struct addrinfo *addresses) {
    struct directory *directory = &lookup->control->directory;
    const struct addrinfo *chosen = addresses;
    for (size_t i = 0; i < lookup->turn && chosen; i++)
        chosen = chosen->ai_next;
    lookup->turn = chosen ? lookup->turn + 1 : 1;
    chosen = chosen ? chosen : addresses;

    pthread_mutex_lock(&directory->lock);
    memcpy(&lookup->node->address.storage, chosen->ai_addr, chosen->ai_addrlen);
    lookup->node->address.len = chosen->ai_addrlen;
    pthread_mutex_unlock(&directory->lock);
}

static void resolved(int error, struct addrinfo *addresses, void *context) {
    struct lookup *lookup = context;
    lookup->busy = false;
    if (addresses) {
        use_address(lookup, addresses);
        evutil_freeaddrinfo(addresses);
    } else if (error != EVUTIL_EAI_CANCEL && log_allowed(LOG_BACKEND)) {
        log_line("backend %s: %s", lookup->node->name.text, evutil_gai_strerror(error));
    }
}

void resolve_node(struct control *control, struct node *node) {
    struct socket_address numeric;
    if (socket_address_parse(&numeric, node->host, node->port))
        return;
    if (!control->dns) {
        control->dns = evdns_base_new(control->loop->base, EVDNS_BASE_DISABLE_WHEN_INACTIVE);
        evdns_base_resolv_conf_parse(control->dns, DNS_OPTIONS_ALL, "/etc/resolv.conf");
    }
    struct lookup *lookup = NULL;
    LL_SEARCH_SCALAR(control->lookups, lookup, node, node);
    if (!lookup) {
        lookup = mem_zalloc(sizeof *lookup);
        *lookup = (struct lookup){.control = control, .node = node};
        LL_PREPEND(control->lookups, lookup);
    }
    if (lookup->busy)
        return;
    lookup->busy = true;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP};
    lookup->request = evdns_getaddrinfo(control->dns, node->host, strrchr(node->name.text, ':') + 1,
                                        &hints, resolved, lookup);
}

void resolve_stop(struct control *control) {
    for (struct lookup *lookup = control->lookups; lookup; lookup = lookup->next) {
        if (lookup->busy)
            evdns_getaddrinfo_cancel(lookup->request);
        while (lookup->busy)
            event_base_loop(control->loop->base, EVLOOP_ONCE);
    }
    while (control->lookups) {
        struct lookup *lookup = control->lookups;
        control->lookups = lookup->next;
        free(lookup);
    }
    if (control->dns)
        evdns_base_free(control->dns, 0);
}
