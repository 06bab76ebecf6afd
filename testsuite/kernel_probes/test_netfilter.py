"""Packets that a guest sends to itself, or passes on between its own devices."""

import pytest

from harness.events import built_for, output_of
from harness.running import AMD64, ARM64_16K, ARMV7, TIME_LIMIT, Recorder, in_full_run
from stapy.run.qemu import Guest, GuestOptions
from stapy.targets.select import select_target

EVERYWHERE = pytest.mark.parametrize(
    ("target", "runtime"),
    [
        (AMD64, "kernel"),
        in_full_run(ARMV7, "kernel"),
        *(in_full_run(ARM64_16K, runtime) for runtime in ("kernel", "bpf")),
    ],
)

LOCAL = """
probe netfilter.ip.local_out {
  printf("%s %d %s:%d > %s:%d by %s, %d bytes", pf, protocol, saddr, sport, daddr, dport,
         outdev_name, protocol == ipproto_udp ? length : 0)
  printf(", flags %d%d%d%d%d%d\\n", urg, ack, psh, rst, syn, fin)
}
probe netfilter.ipv4.local_in {
  if (dport != 7002) next
  printdln(" ", indev_name, in_mac, outdev, $hooknum, $skb->len, kernel_char(iphdr))
  println(substr(data_hex, 24, 24), " ", substr(data_str, strlen(data_str) - 5, 5))
  $verdict = nf_drop
}
probe netfilter.ipv4.local_out {
  if (dport == 7001) printdln(" ", execname(), pid() == target(), tid() == pid(), uid(), gid())
}
probe netfilter.pf("NFPROTO_IPV6").hook("NF_IP6_LOCAL_IN").priority("10") { println("late") }
probe netfilter.hook("NF_INET_LOCAL_IN").pf("NFPROTO_IPV6").priority("NF_IP6_PRI_RAW") {
  println("early ", kernel_string($in->name))
}
probe netfilter.ipv6.pre_routing, netfilter.ipv6.post_routing { println(pn(), " ", dport) }
"""
ONE = "0000:" * 7 + "0001"


@EVERYWHERE
def test_local_packets(target, runtime, guests, programs):
    program = programs.build(target, "../events/packets.c")
    built = built_for(target, runtime, "-g", "-e", LOCAL, "-c", program)
    result = guests.shell(target, 'unshare -n "$@"', built)
    assert output_of(result).splitlines() == [
        "ipv4 17 127.0.0.2:8001 > 127.0.0.3:7001 by lo, 31 bytes, flags 000000",
        "packets 1 1 0 0",
        "ipv4 17 127.0.0.2:8002 > 127.0.0.3:7002 by lo, 31 bytes, flags 000000",
        "lo 00:00:00:00:00:00 0 1 31 69",
        '7f0000027f0000031f421b5a hi\\n"',
        f"ipv6 17 {ONE}:8003 > {ONE}:7003 by lo, 59 bytes, flags 000000",
        *(
            "netfilter.ipv6.post_routing 7003",
            "netfilter.ipv6.pre_routing 7003",
            "early lo",
            "late",
        ),
        "ipv4 6 127.0.0.2:8100 > 127.0.0.3:7100 by lo, 0 bytes, flags 000010",
        "ipv4 6 127.0.0.3:7100 > 127.0.0.2:8100 by lo, 0 bytes, flags 010100",
    ]
    assert result.stderr == b"7001 arrived\n7002 lost\n7003 arrived\n"


def lines_with_tunnels(target, built, *modules):
    options = GuestOptions(time_limit=TIME_LIMIT, modules=("bridge", "tun", *modules))
    with Guest(select_target(Recorder(), name=target), built.files, options, Recorder()) as guest:
        lines = output_of(guest.run(built.command)).splitlines()
        guest.check_clean()
    return lines


ROUTED = """
probe netfilter.{ip,ipv4,ipv6}.{pre_routing,forward,post_routing} {
  if (dport == 7004) printdln(" ", pn(), indev_name . ">" . outdev_name, daddr, length)
}
"""


@pytest.mark.full
@EVERYWHERE
def test_routed_packets(target, runtime, programs):
    program = programs.build(target, "../events/packets.c")
    built = built_for(target, runtime, "-e", ROUTED, "-c", f"{program} route")
    ends = {"pre_routing": "tun1>", "forward": "tun1>tun2", "post_routing": "tun1>tun2"}
    packets = {"ipv4": "198.51.100.9 28", "ipv6": f"fd02:{'0000:' * 6}0009 48"}
    assert sorted(lines_with_tunnels(target, built)) == sorted(
        f"netfilter.{alias}.{hook} {devices} {packet}"
        for family, packet in packets.items()
        for alias in ("ip", family)
        for hook, devices in ends.items()
    )


BRIDGED = """
probe netfilter.arp.* {
  printdln(" ", pn(), ar_op, ar_sha, ar_sip, ar_tha, ar_tip)
}
probe netfilter.bridge.* {
  if (protocol == 0x806) printdln(" ", pn(), indev_name . ">" . outdev_name)
}
probe netfilter.bridge.forward {
  if (protocol == llcproto_stp)
    printdln(" ", in_mac, out_mac, br_flags, br_rid, br_rmac, br_cost, br_bid, br_mac, br_poid,
             br_msg / 256, br_max / 256, br_htime / 256, br_fd / 256)
}
"""


@pytest.mark.full
@pytest.mark.parametrize("target", [AMD64, ARMV7, ARM64_16K])
def test_a_bridge(target, programs):
    program = programs.build(target, "../events/packets.c")
    built = built_for(target, "kernel", "-e", BRIDGED, "-c", f"{program} bridge")
    asker, port = "02:00:00:00:00:99 192.0.2.9", "02:00:00:00:00:0"
    assert set(lines_with_tunnels(target, built)) == {
        "netfilter.bridge.pre_routing tap1>",
        "netfilter.bridge.forward tap1>tap2",
        "netfilter.bridge.post_routing >tap2",
        "netfilter.bridge.local_in tap1>",
        f"netfilter.arp.in 1 {asker} 00:00:00:00:00:00 192.0.2.1",
        f"netfilter.arp.out 2 {port}1 192.0.2.1 {asker}",
        "netfilter.bridge.local_out >tap1",
        "netfilter.bridge.post_routing >tap1",
        f"{port}1 {port}2 1 4096 02:00:00:00:00:aa 19 32768 02:00:00:00:00:bb 32773 1 20 2 15",
    }


@pytest.mark.full
@pytest.mark.parametrize("target", [AMD64, ARMV7, ARM64_16K])
def test_arp_crosses_a_bridge(target, programs):
    program = programs.build(target, "../events/packets.c")
    script = 'probe netfilter.arp.forward { printdln(" ", indev_name, outdev_name, ar_tip) }'
    built = built_for(target, "kernel", "-e", script, "-c", f"{program} bridge")
    assert lines_with_tunnels(target, built, "br_netfilter") == ["tap1 tap2 192.0.2.1"]


@pytest.mark.full
def test_what_bpf_cannot_do_with_a_packet_is_an_error(guests, programs):
    script = """probe netfilter.ipv6.local_in {
      try { $verdict = nf_queue } catch (cause) { println(cause) }
    }
    probe netfilter.ipv6.local_out { println(dport) }"""
    program = programs.build(ARM64_16K, "../events/packets.c")
    built = built_for(ARM64_16K, "bpf", "-g", "-e", script, "-c", f"{program} deep")
    result = guests.shell(ARM64_16K, 'unshare -n "$@"', built)
    assert result.stdout.decode().splitlines()[:2] == [
        "7003",
        "BPF can accept or drop a packet, but not give it the verdict 3; use --runtime=kernel",
    ]
    assert result.status == 1
    assert b"cannot read a header that lies 1240 bytes into a packet" in result.stderr
