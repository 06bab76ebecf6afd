/* Probes on netfilter's hooks, in the runner's network namespace. */
#include <linux/netfilter.h>
#include <linux/nsproxy.h>
#include <net/net_namespace.h>

#include "module/event.h"
#include "module/events/packet.h"
#include "core/sites/facility_sites.h"
#include "core/platform.h"

static struct nf_hook_ops *hooks;
static u32 registered;
static struct net *network;

/* A script cannot own a packet, and the kernel would leak one for a verdict that it does not know. */
static u32 carry_out(u32 verdict, struct sk_buff *buffer)
{
	if (verdict == NF_STOLEN)
		consume_skb(buffer);
	if (verdict == NF_DROP || verdict == NF_STOLEN || (verdict & NF_VERDICT_MASK) == NF_QUEUE)
		return verdict;
	return NF_ACCEPT;
}

static unsigned int on_packet(void *data, struct sk_buff *buffer, const struct nf_hook_state *state)
{
	const struct sp_packet_site *site = data;
	bool is_frame = site->family == NFPROTO_BRIDGE && skb_mac_header_was_set(buffer);
	u64 arguments[SP_PACKET_ARGUMENTS] = {
		[SP_PACKET_HOOK] = state->hook,
		[SP_PACKET_BUFFER] = (unsigned long)buffer,
		[SP_PACKET_IN] = (unsigned long)state->in,
		[SP_PACKET_OUT] = (unsigned long)state->out,
		[SP_PACKET_VERDICT] = NF_ACCEPT,
		[SP_PACKET_ORIGIN] = is_frame ? skb_mac_offset(buffer) : skb_network_offset(buffer),
	};

	sp_fire(site->site, site->site->handler, (struct sp_frame){ .arguments = arguments });
	return carry_out(arguments[SP_PACKET_VERDICT], buffer);
}

static void disarm(void)
{
	nf_unregister_net_hooks(network, hooks, registered);
	synchronize_net();
	put_net(network);
	sp_platform_free(hooks);
}

static bool arm(void)
{
	int error;

	hooks = sp_platform_allocate(sp_packet_site_count * sizeof(*hooks));
	if (!hooks)
		return sp_refuse(ENOMEM, "cannot allocate the netfilter probes");
	for (u32 i = 0; i < sp_packet_site_count; i++) {
		/* Of equal priorities the newest hook runs first, and probes should run in order. */
		const struct sp_packet_site *site = &sp_packet_sites[sp_packet_site_count - 1 - i];

		hooks[i].hook = on_packet;
		hooks[i].priv = (void *)site;
		hooks[i].pf = site->family;
		hooks[i].hooknum = site->hook;
		hooks[i].priority = site->priority;
	}
	network = get_net(current->nsproxy->net_ns);
	error = nf_register_net_hooks(network, hooks, sp_packet_site_count);
	registered = error ? 0 : sp_packet_site_count;
	if (error)
		disarm();
	return !error || sp_refuse(-error, "the kernel refused the netfilter probes; use fewer");
}

const struct sp_family sp_packet_family = { .arm = arm, .disarm = disarm };
