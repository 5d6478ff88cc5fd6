"""What the benchmark's tables share: workloads that are made once, and the commands that are timed."""

import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from nidscli.bundled import SAMPLES
from tests.benchmarks.timing import measure

PYTHON = [sys.executable, "-m"]
NIDS = [*PYTHON, "nidscli"]
LAN_FLOWS, OFFICE_FLOWS, FLOOD_FLOWS, ROWS = 300_000, 200_000, 1_000_000, 1_000_000
ROOT, FIRST_RELEASE = Path(__file__).parents[2], "da197dd"
# Its metering alone: statistics on, dissection off.
_NFSTREAM = """
import sys, nfstream
for _ in nfstream.NFStreamer(sys.argv[1], statistical_analysis=True, n_dissections=0): pass
"""


@dataclass(frozen=True)
class Bench:
    cache: Path  # kept between runs
    scratch: Path
    shared: Path
    scale: float
    repeats: int

    def scaled(self, count):
        return int(count * self.scale)

    def _made(self, name, command):
        """The cached file or folder. It is read once, so that every program finds it in memory."""
        path, draft = self.cache / name, self.cache / f"draft-{name}"
        if not path.exists():
            measure(command(draft))
            draft.rename(path)
        for file in path.iterdir() if path.is_dir() else [path]:
            with file.open("rb") as stream:
                while stream.read(1 << 20):
                    pass
        return path

    def generated(self, kind, flows):
        script, flows = self.shared / "tools/workloads.py", self.scaled(flows)
        return self._made(f"{kind}-{flows}.pcap", lambda path: [sys.executable, script, kind, flows, path])

    def lan(self):
        return self.generated("lan", LAN_FLOWS)

    def office(self):
        return self.generated("office", OFFICE_FLOWS)

    def flood(self, times=1):
        return self.generated("flood", times * FLOOD_FLOWS)

    def workload(self, kind, *arguments):
        name = "-".join([kind.replace(" ", "-"), *(Path(str(argument)).stem for argument in arguments)])
        return self._made(name, lambda path: [*PYTHON, "tests.benchmarks.workloads", path, kind, *arguments])

    def small(self):
        return self.workload("first", SAMPLES / "ordinary.pcap", 500)

    def our_table(self, capture, suffix):
        return self._made(f"{capture.stem}.{suffix}", lambda path: [*NIDS, "flows", capture, "--output", path])

    def scan(self, *arguments):
        return [*NIDS, "scan", "--fail-on", "never", *arguments]

    def json_scan(self, *arguments):
        return self.scan("--format", "json", *arguments)

    def first_release(self, command):
        """The same command of release 0.1.0, which is taken from the repository's history."""
        unpack = f'mkdir -p "$1" && git -C "$0" archive {FIRST_RELEASE} | tar -x -C "$1"'
        if not (folder := self.cache / "release-0.1.0").exists():
            measure(["sh", "-c", unpack, ROOT, folder])
            measure([*PYTHON, "compileall", "-q", folder])
        return ["env", f"PYTHONPATH={folder.absolute()}", command[0], "-P", *command[1:]]

    def events(self, path):
        return [*NIDS, "events", path, "--output", self.scratch / "events"]

    def nfstream(self, path):
        return [sys.executable, "-c", _NFSTREAM, path]

    def flows(self, path, suffix="parquet"):
        return [*NIDS, "flows", path, "--output", self.scratch / f"flows.{suffix}"]

    def nfpcapd(self, path):
        return ["nfpcapd", "-r", path, "-w", tempfile.mkdtemp(dir=self.scratch)] if shutil.which("nfpcapd") else None

    def ndpi_reader(self, path):
        return ["ndpiReader", "-q", "-i", path] if shutil.which("ndpiReader") else None
