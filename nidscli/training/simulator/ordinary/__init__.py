"""Ordinary traffic, above all the kinds that look like an attack to a detector that has never met them."""

from nidscli.training.simulator.ordinary import internet, machines, office

_HOW_OFTEN = {
    internet.browsing: 2,
    internet.web_server: 1,
    internet.intranet_site: 1,
    internet.name_server: 1,
    internet.forwarder: 1,
    internet.peer_to_peer: 2,
    internet.mail_server: 1,
    internet.streams: 1,
    internet.late_start: 1,
    internet.idle_connections: 1,
    internet.any_application: 3,
    office.domain_logons: 2,
    office.file_server: 1,
    office.file_copy: 1,
    office.backup: 1,
    office.remote_work: 1,
    office.database_client: 1,
    office.passive_ftp: 1,
    office.troubleshooting: 2,
    machines.health_checks: 1,
    machines.monitoring: 1,
    machines.industrial_polling: 1,
    machines.housekeeping: 1,
    machines.update_polling: 1,
    machines.fleet: 1,
    machines.chatty_device: 2,
    machines.control_app: 1,
    machines.discovery: 1,
    machines.push_channel: 1,
}
STORIES = tuple(story for story, times in _HOW_OFTEN.items() for _ in range(times))
