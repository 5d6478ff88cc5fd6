"""The shapes that attacks leave in a flow table: counts, sizes and times, over the range of the usual tools."""

from nidscli.training.simulator.attacks import floods, implants, intrusions, probing

_HOW_OFTEN = {
    probing.port_scan: 3,
    probing.sweep: 3,
    probing.worm: 1,
    floods.flood: 1,
    floods.one_flow_flood: 2,
    floods.http_flood: 1,
    floods.slow_http: 1,
    floods.spoofed_flood: 2,
    floods.botnet_flood: 1,
    floods.reflection: 1,
    intrusions.password_guessing: 4,
    intrusions.guessing_in_one_connection: 1,
    intrusions.web_scanner: 2,
    intrusions.remote_execution: 4,
    intrusions.web_exploit: 5,
    intrusions.smb_exploit: 2,
    implants.infection: 5,
    implants.stealer: 2,
    implants.reverse_shell: 3,
    implants.bound_shell: 1,
    implants.beacon: 5,
    implants.polling_implant: 2,
    implants.remote_shell: 3,
    implants.dead_controller: 1,
    implants.controller_list: 1,
    implants.generated_domains: 1,
    implants.spam: 1,
    implants.dns_tunnel: 4,
    implants.icmp_tunnel: 3,
    implants.https_dns_tunnel: 1,
}
STORIES = tuple(story for story, times in _HOW_OFTEN.items() for _ in range(times))
