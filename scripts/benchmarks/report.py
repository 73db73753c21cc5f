"""The HTML report in headless Chromium: a frame at 100,000 instructions against one at 1,000."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from statistics import median

from benchmarks import CHECKOUT, Bench, Figure

# Each frame zooms, so each draws afresh, with half or all of the instructions in view.
FRAMES = """async (samples) => {
  const frame = () => new Promise(requestAnimationFrame), times = [];
  await frame();
  for (let i = 0; i < samples; i++) {
    const started = performance.now();
    document.querySelector(`[data-key="${i % 2 ? "0" : "+"}"]`).click();
    await frame();
    times.push(performance.now() - started);
  }
  return times;
}"""


def measure(bench: Bench) -> Iterator[Figure]:
    sys.path.append(str(CHECKOUT / "tests"))
    from report_browser import CHROMIUM, long_profile, open_browser

    from neuron_kit.profile.advice import Advice
    from neuron_kit.profile.advice.source import SourceFiles
    from neuron_kit.profile.report.page import render_page

    if not CHROMIUM:
        print("report: skipped, no chromium on PATH", file=sys.stderr)
        return
    frames = []
    with open_browser() as browser:
        for count in (1_000, 100_000):
            html = render_page(Advice(long_profile(count), [], False, [], []), SourceFiles([]))
            page = browser.new_page()
            started = time.perf_counter()
            page.set_content(html)
            opening = time.perf_counter() - started
            frames.append(median(page.evaluate(FRAMES, bench.samples)))
            page.close()
    small, large = frames
    detail = f"{large:.1f} ms against {small:.1f} ms; {len(html) / 1e6:.1f} MB in {opening:.1f} s"
    yield Figure("report: a frame, 100,000 instructions to 1,000", large / small, "x", 3, detail)
