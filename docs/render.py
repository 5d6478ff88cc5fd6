"""Write the generated files of this folder, the JSON Schema and the report's picture: python -m docs.render"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from nidscli.report.document import json_schema
from tests.report.browser import open_page

DOCS = Path(__file__).parent


def main():
    (DOCS / "scan.schema.json").write_text(json.dumps(json_schema(), indent=2) + "\n")
    with tempfile.TemporaryDirectory() as folder:
        page, picture = Path(folder, "report.html"), Path(folder, "report.png")
        scan = [sys.executable, "-m", "nidscli", "scan", "samples/attacks.pcap", "--html", page, "--fail-on", "never"]
        subprocess.run([*scan, *sys.argv[1:]], cwd=DOCS.parent, check=True, stdout=subprocess.DEVNULL)
        open_page(page, "--window-size=1200,1400", f"--screenshot={picture}")
        Image.open(picture).convert("RGB").crop((0, 0, 1200, 1044)).quantize(256, Image.Quantize.MAXCOVERAGE).save(
            DOCS / "report.png", optimize=True
        )


if __name__ == "__main__":
    main()
