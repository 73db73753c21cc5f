"use strict";
// The timeline, and the links between it, the source and the advice. The rest of the page is static.
(() => {
  const byId = (id) => document.getElementById(id);
  const canvas = byId("timeline");
  const data = JSON.parse(byId("data").textContent);
  const GUTTER = 96, AXIS = 26, LANE = 34, SHORTEST_VIEW_NS = 10;
  const view = { from: 0, to: data.total };
  let selected = -1, queued = false;

  // Spans overlap, so a search for the first visible one needs the furthest end so far.
  for (const lane of data.lanes) {
    let start = 0, reach = 0;
    lane.start = lane.step.map((step) => (start += step));
    lane.end = lane.start.map((at, i) => at + lane.duration[i]);
    lane.reach = lane.end.map((end) => (reach = Math.max(reach, end)));
  }

  function firstAtLeast(sorted, value) {
    let low = 0, high = sorted.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (sorted[middle] < value) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  function time(ns, resolution = ns / 100) {
    const [unit, size] = ns >= 1e6 ? ["ms", 1e6] : ns >= 1e3 ? ["µs", 1e3] : ["ns", 1];
    const digits = Math.ceil(Math.log10(size / Math.max(resolution, 1)) - 1e-9);
    return `${(ns / size).toFixed(Math.max(0, digits))} ${unit}`;
  }

  const plotWidth = () => Math.max(1, canvas.clientWidth - GUTTER);
  const scale = () => plotWidth() / (view.to - view.from);
  const timeAt = (x) => view.from + (x - GUTTER) / scale();

  function drawAxis(pen, color, height) {
    const rough = 110 / scale(), power = 10 ** Math.floor(Math.log10(rough));
    const step = Math.max(1, power * [1, 2, 5, 10].find((factor) => factor * power >= rough));
    for (let at = Math.ceil(view.from / step) * step; at < view.to; at += step) {
      const x = Math.round((at - view.from) * scale());
      pen.fillStyle = color("rule");
      pen.fillRect(x, 6, 1, height);
      pen.fillStyle = color("muted");
      const label = at ? time(at, step) : "0";
      if (x + 5 + pen.measureText(label).width < plotWidth()) pen.fillText(label, x + 5, 12);
    }
  }

  function drawBoxes(pen, lane, first, last, top, fill, paper, ink) {
    const width = plotWidth(), pixels = scale();
    for (let i = first; i < last; i++) {
      if (lane.end[i] < view.from) continue;
      const left = Math.max(0, (lane.start[i] - view.from) * pixels);
      const size = Math.min(width, (lane.end[i] - view.from) * pixels) - left;
      pen.globalAlpha = selected < 0 || lane.place[i] === selected ? 1 : 0.18;
      pen.fillStyle = fill;
      pen.fillRect(left, top + 4, Math.max(1, size), LANE - 8);
      pen.fillStyle = paper;
      if (size > 4) pen.fillRect(left, top + 4, 1, LANE - 8);
      const label = data.labels[lane.label[i]];
      if (pen.globalAlpha < 1) {
        pen.globalAlpha = 0.7;
        pen.fillStyle = ink;
      }
      if (size > 30 && pen.measureText(label).width + 10 < size) {
        pen.fillText(label, left + 5, top + LANE / 2);
      }
    }
  }

  // With more spans than pixels, a column's height is the share of its time that is busy.
  function drawDensity(pen, lane, first, last, top, place) {
    const width = plotWidth(), pixels = scale(), busy = new Float32Array(width);
    let covered = 0;
    for (let i = first; i < last; i++) {
      if (place >= 0 && lane.place[i] !== place) continue;
      const right = Math.min(width, (lane.end[i] - view.from) * pixels);
      let left = Math.max(covered, (lane.start[i] - view.from) * pixels);
      while (left < right) {
        const column = Math.floor(left), next = Math.min(right, column + 1);
        busy[column] += next - left;
        covered = left = next;
      }
    }
    busy.forEach((share, x) => {
      const height = share && Math.max(1, share * (LANE - 8));
      if (height) pen.fillRect(x, top + LANE - 4 - height, 1, height);
    });
  }

  function draw() {
    queued = false;
    const style = getComputedStyle(canvas), color = (name) => style.getPropertyValue(`--${name}`);
    const height = AXIS + LANE * data.lanes.length, pen = canvas.getContext("2d");
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(GUTTER, 0);
    pen.font = "12px system-ui, sans-serif";
    pen.textBaseline = "middle";
    drawAxis(pen, color, height);
    data.lanes.forEach((lane, row) => {
      const top = AXIS + row * LANE, fill = color(lane.engine);
      const first = firstAtLeast(lane.reach, view.from), last = firstAtLeast(lane.start, view.to);
      pen.globalAlpha = 1;
      pen.fillStyle = color("rule");
      pen.fillRect(-GUTTER, top, canvas.clientWidth, 1);
      pen.fillStyle = color("text");
      pen.fillText(lane.name, -GUTTER, top + LANE / 2, GUTTER - 8);
      if (last - first < plotWidth() / 2) {
        return drawBoxes(pen, lane, first, last, top, fill, color("card"), color("text"));
      }
      pen.fillStyle = fill;
      pen.globalAlpha = selected < 0 ? 1 : 0.18;
      drawDensity(pen, lane, first, last, top, -1);
      pen.globalAlpha = 1;
      if (selected >= 0) drawDensity(pen, lane, first, last, top, selected);
    });
    const length = view.to - view.from;
    byId("window").textContent = length >= data.total ? `All ${time(data.total)}`
      : `${time(length)} from ${time(view.from, length / 100)}`;
  }

  function redraw() {
    if (canvas && !queued) requestAnimationFrame(draw);
    queued = true;
  }

  function show(from, length) {
    view.from = Math.max(0, Math.min(from, data.total - length));
    view.to = view.from + length;
    redraw();
  }

  function zoom(factor, around = (view.from + view.to) / 2) {
    const old = view.to - view.from;
    const length = Math.min(data.total, Math.max(SHORTEST_VIEW_NS, old * factor));
    show(around - ((around - view.from) * length) / old, length);
  }

  const pan = (ns) => show(view.from + ns, view.to - view.from);

  function select(place) {
    selected = place;
    for (const row of document.querySelectorAll("[data-place]")) {
      row.classList.toggle("selected", Number(row.dataset.place) === place);
    }
    const row = byId(`place-${place}`), pane = byId("listing");
    if (row) {
      const top = row.offsetTop - pane.scrollTop;
      if (top < 40 || top > pane.clientHeight - 40) pane.scrollTop += top - pane.clientHeight / 2;
    }
    if (canvas) byId("selection").textContent = place < 0 ? "" : `${data.places[place]} ✕`;
    redraw();
  }

  // What is under the pointer: a span, or the idle gap between two.
  function probe(event) {
    const lane = data.lanes[Math.floor((event.offsetY - AXIS) / LANE)];
    if (!lane || event.offsetX < GUTTER) return null;
    const at = timeAt(event.offsetX), slack = 1 / scale();
    const next = firstAtLeast(lane.start, at + slack);
    let i = next - 1;
    if (i < 0 || lane.reach[i] < at - slack) {
      const idle = (lane.start[next] ?? data.total) - (lane.reach[i] ?? 0);
      const then = next < lane.start.length && `then ${data.labels[lane.label[next]]}`;
      return { place: -1, lines: [`${lane.name} idle for ${time(idle)}`, then, data.places[lane.place[next]]] };
    }
    while (lane.end[i] < at - slack) i--;
    const duration = lane.duration[i];
    return {
      place: lane.place[i],
      lines: [
        `${data.labels[lane.label[i]]} on ${lane.name}`,
        `${time(duration)}, from ${time(lane.start[i], duration / 10)}`,
        data.details[lane.detail[i]],
        data.places[lane.place[i]],
      ],
    };
  }

  function hover(event) {
    const tip = byId("tip"), found = probe(event);
    tip.hidden = !found;
    if (!found) return;
    tip.textContent = found.lines.filter(Boolean).join("\n");
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
    tip.style.top = `${Math.min(event.clientY + 18, innerHeight - tip.offsetHeight - 4)}px`;
  }

  function wireTimeline() {
    const actions = {
      "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), 0: () => show(0, data.total),
      ArrowLeft: () => pan((view.from - view.to) / 5), ArrowRight: () => pan((view.to - view.from) / 5),
    };
    let drag = null;
    canvas.onpointerdown = (event) => {
      drag = { x: event.clientX, from: view.from, moved: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!drag) return hover(event);
      drag.moved ||= Math.abs(event.clientX - drag.x) > 3;
      if (drag.moved) show(drag.from + (drag.x - event.clientX) / scale(), view.to - view.from);
    };
    canvas.onpointerup = (event) => {
      if (drag && !drag.moved) select(probe(event)?.place ?? -1);
      drag = null;
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.onpointerleave = () => (byId("tip").hidden = true);
    canvas.ondblclick = actions[0];
    canvas.addEventListener("wheel", (event) => {
      // Zoomed fully out, scrolling down is for the page.
      if (event.deltaY > 0 && view.to - view.from >= data.total) return;
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX / scale());
      else zoom(Math.exp(event.deltaY / 300), timeAt(Math.max(GUTTER, event.offsetX)));
    }, { passive: false });
    canvas.onkeydown = (event) => {
      if (!(event.key in actions) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      actions[event.key]();
    };
    for (const button of document.querySelectorAll("[data-key]")) {
      button.onclick = actions[button.dataset.key];
    }
    byId("selection").onclick = () => select(-1);
    addEventListener("resize", redraw);
    matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
    draw();
  }

  document.addEventListener("click", (event) => {
    const target = event.target.closest("[data-place]");
    if (!target || !getSelection().isCollapsed && target.tagName !== "BUTTON") return;
    const place = Number(target.dataset.place);
    select(place === selected ? -1 : place);
    if (selected >= 0) byId("listing")?.scrollIntoView({ block: "nearest" });
  });
  document.addEventListener("keydown", (event) => event.key === "Escape" && select(-1));
  if (canvas) wireTimeline();
  const hottest = document.querySelector("#listing .hottest");
  if (hottest) byId("listing").scrollTop = hottest.offsetTop - byId("listing").clientHeight / 2;
})();
