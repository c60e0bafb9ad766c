"""Measures the HTML report of a large run in Chromium: python benchmarks/html_report.py [TRIALS]

The trials are those of one real run of examples/support, repeated under 100 scenario names.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from orchestrator.records.results import Report
from orchestrator.report.html.page import render
from orchestrator.runs.exit_status import exit_status
from orchestrator.runs.summary import conclude

EXAMPLE = Path(__file__).parent.parent / "examples" / "support"
PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));"
LOAD = f"async () => {{ {PAINTED} return performance.now(); }}"
FILTER = f"""async () => {{
    const start = performance.now(), field = document.querySelector("[name=text]");
    field.value = "passed sloppy";
    field.dispatchEvent(new Event("input", {{bubbles: true}}));
    {PAINTED}
    return performance.now() - start;
}}"""
OPEN = f"""async () => {{
    const start = performance.now(), row = document.querySelector("#list > :last-child");
    const filled = new Promise((done) => new MutationObserver(done).observe(row, {{childList: true}}));
    row.open = true;
    if (!row.querySelector(".body")) await filled;
    {PAINTED}
    return performance.now() - start;
}}"""


def large_report(size: int) -> Report:
    command = ["run", "--repo", str(EXAMPLE), "--sandbox", "local", "--agent", "careful", "--agent", "sloppy", "--json"]
    done = subprocess.run([sys.executable, "-m", "orchestrator", *command], capture_output=True)
    report = Report.model_validate_json(done.stdout)
    real, proofs = report.trials, report.scenarios
    report.trials, report.scenarios, report.planned = [], [], size
    for index in range(100):
        proof = proofs[index % len(proofs)]
        name = f"{proof.name}-{index}"
        report.scenarios.append(proof.model_copy(update={"name": name}))
        report.trials += [
            trial.model_copy(update={"scenario": name, "number": number + 1})
            for trial in real
            if trial.scenario == proof.name
            for number in range(size // 200)
        ]
    conclude(report, [])
    report.exit_status = exit_status(report)
    return report


def main() -> None:
    report = large_report(int(sys.argv[1]) if sys.argv[1:] else 5000)
    start = time.perf_counter()
    html = render(report).encode()
    print(f"{len(report.trials):,} trials: {len(html) / 1e6:.1f} MB, written in {time.perf_counter() - start:.1f} s")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        file = Path(folder, "report.html")
        file.write_bytes(html)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        samples = []
        for _ in range(5):
            page = browser.new_page()
            page.goto(file.as_uri())
            samples.append([page.evaluate(step) for step in (LOAD, FILTER, OPEN)])
            page.close()
        for name, times in zip(("load", "filter", "open"), zip(*samples, strict=True), strict=True):
            print(f"{name}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")
        print(f"Chromium {browser.version}")


if __name__ == "__main__":
    main()
