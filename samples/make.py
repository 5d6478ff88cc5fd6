"""Write the sample captures and their labels: python -m samples.make"""

import csv
from pathlib import Path

from samples import intrusion
from samples.machines import FILE_SERVER, LAN, WEB_SERVER
from samples.office import working_day
from samples.wire import Wire


def write_ordinary(path):
    wire = Wire(seed=1)
    working_day(wire)
    wire.save(path)
    return [{"file": path.name, "class": "benign"}]


def write_attacks(path):
    """An infected desk calls home and breaks into the file server, which leaks data. Then the web server is flooded."""
    wire, infected = Wire(seed=2), LAN + "23"
    working_day(wire)
    attacks = [
        intrusion.infection(wire, 95, infected, "203.0.113.41", "203.0.113.66", calls=55),
        intrusion.port_scan(wire, 410, infected, FILE_SERVER, count=1000),
        intrusion.ssh_guessing(wire, 560, infected, FILE_SERVER, connections=48),
        intrusion.dns_tunnel(wire, 930, FILE_SERVER, "203.0.113.53", queries=240),
        intrusion.syn_flood(wire, 1480, WEB_SERVER, count=2000),
    ]
    wire.save(path)
    return [{"file": path.name, "rest": "benign", **attack} for attack in attacks]


def main(folder=Path(__file__).parent):
    rows = write_ordinary(folder / "ordinary.pcap") + write_attacks(folder / "attacks.pcap")
    with (folder / "manifest.csv").open("w", newline="") as file:
        columns = ("file", "source", "class", "attacker", "victim", "ports", "rest")
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({"source": "sample", **row} for row in rows)


if __name__ == "__main__":
    main()
