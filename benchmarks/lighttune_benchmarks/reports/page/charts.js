// Small SVG charts. Text only ever enters as text nodes.
function element(tag, attributes, ...children) {
  const node = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function axis(values, from, to) {
  let low = Math.min(...values), high = Math.max(...values);
  if (low === high) [low, high] = [low - 1, high + 1];
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = [1, 2, 5, 10].map(n => n * power).find(s => (high - low) / s <= 7);
  const first = Math.floor(low / step), last = Math.ceil(high / step);
  const ticks = Array.from({ length: last - first + 1 }, (_, i) => +((first + i) * step).toPrecision(6));
  return { ticks, at: value => from + ((to - from) * (value / step - first)) / (last - first) };
}

// Each line is { name, colour, points: [[x, y, low, high]] }; the last two are optional.
function lineChart(title, xLabel, lines, { markers = true, rule = 0 } = {}) {
  const points = lines.flatMap(line => line.points);
  if (!points.length) return "";
  const x = axis(points.map(p => p[0]), 48, 388);
  const y = axis([rule, ...points.flatMap(p => p.slice(1))].filter(v => v !== null), 232, 10);
  const svg = element("svg:svg", { viewBox: "0 0 404 272", role: "img", "aria-label": title });
  const add = (tag, attributes, ...children) => svg.append(element(`svg:${tag}`, attributes, ...children));
  const across = value => ({ x1: 48, x2: 388, y1: y.at(value), y2: y.at(value) });
  for (const tick of y.ticks) {
    add("line", { ...across(tick), stroke: "#e6eaf0" });
    add("text", { x: 42, y: y.at(tick) + 4, "text-anchor": "end" }, tick);
  }
  if (rule !== null) add("line", { ...across(rule), stroke: "#5b6777", "stroke-dasharray": rule ? "4 3" : "" });
  for (const tick of x.ticks) add("text", { x: x.at(tick), y: 249, "text-anchor": "middle" }, tick);
  add("text", { x: 218, y: 267, "text-anchor": "middle" }, xLabel);
  for (const { name, colour, points } of [...lines].reverse()) {
    const path = points.map(p => `${x.at(p[0])},${y.at(p[1])}`).join(" ");
    add("polyline", { points: path, fill: "none", stroke: colour, "stroke-width": 2 }, element("svg:title", {}, name));
    for (const [px, py, low = null, high] of markers ? points : []) {
      if (low !== null) add("line", { x1: x.at(px), x2: x.at(px), y1: y.at(low), y2: y.at(high), stroke: colour });
      add("circle", { cx: x.at(px), cy: y.at(py), r: 3, fill: colour }, element("svg:title", {}, `${name}: ${py.toFixed(1)}`));
    }
  }
  return element("figure", {}, element("h2", {}, title), svg);
}

// A gain as a bar with its interval, on a scale from -limit to limit.
function gainBar(row, limit) {
  const at = value => 90 + 86 * Math.max(-1, Math.min(1, value / limit));
  const svg = element("svg:svg", { width: 180, height: 18 });
  if (row.gain === null) return svg;
  const fill = row.oracle ? "#c3cad4" : row.gain < 0 ? "#f2b48c" : "#7fb5e6";
  svg.append(
    element("svg:rect", { x: Math.min(90, at(row.gain)), y: 3, width: Math.abs(at(row.gain) - 90), height: 12, fill }),
    element("svg:line", { x1: 90, x2: 90, y1: 0, y2: 18, stroke: "#8b96a5" }),
  );
  if (row.gain_low !== null) {
    const d = `M${at(row.gain_low)} 5v8m0 -4H${at(row.gain_high)}m0 -4v8`;
    svg.append(element("svg:path", { d, stroke: "#1c2430", fill: "none" }));
  }
  return svg;
}
