const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6f4cb0", "#8c6d31", "#444444"];
const fixed = digits => value => value.toFixed(digits);
const percent = digits => value => `${(100 * value).toFixed(digits)}%`;
const signed = value => `${value < 0 ? "−" : "+"}${Math.abs(100 * value).toFixed(1)}`;
const COLUMNS = [
  ["rank", "Rank", fixed(0)],
  ["capped_rank", "Capped rank", fixed(0)],
  ["agent", "Agent"],
  ["on_time_share", "On time", percent(2)],
  ["geomean_throughput_mbps", "Geometric mean, Mbit/s", fixed(2)],
  ["user_throughput_mbps", "User Mbit/s", fixed(1)],
  ["throughput_mbps", "Mbit/s", fixed(1)],
  ["gain", "Gain", value => `${signed(value)}%`],
  ["gain_low", "95% interval", (low, row) => (low === row.gain_high ? "" : `${signed(low)} to ${signed(row.gain_high)}`)],
  ["gain_high", ""],
  ["iqm", "IQM", fixed(3)],
  ["chance_better", "P(better)", fixed(2)],
  ["first_bler", "First BLER", percent(1)],
  ["residual_bler", "Residual BLER", percent(2)],
  ["latency_p99_ms", "99% latency, ms", fixed(1)],
  ["edge_throughput_mbps", "Edge Mbit/s", fixed(1)],
  ["delay_p99_ms", "99% delay, ms", fixed(1)],
  ["satisfied_share", "Satisfied", percent(1)],
  ["prb_share", "PRBs used", percent(1)],
  ["mean_rank", "Layers", fixed(2)],
  ["prediction_mae", "BLER error", fixed(3)],
  ["recovery_loss_mbit", "Recovery loss, Mbit", fixed(1)],
  ["act_us", "Decision, µs", fixed(0)],
];
let board, plotted, sorting;

function rowsOf(scenario, snr) {
  const view = board.views.find(view => view.scenario === scenario && view.snr === snr);
  if (!view) return [];
  return view.index.map((agent, i) => ({ agent, ...Object.fromEntries(view.columns.map((key, j) => [key, view.data[i][j]])) }));
}

function plot(agent) {
  const used = [...plotted.values()];
  plotted.set(agent, COLOURS.find(colour => !used.includes(colour)) ?? COLOURS[plotted.size % COLOURS.length]);
}

function agentCell(row) {
  const tick = element("input", { type: "checkbox", style: `accent-color: ${plotted.get(row.agent) ?? "auto"}` });
  tick.checked = plotted.has(row.agent);
  tick.onchange = () => {
    if (!plotted.delete(row.agent)) plot(row.agent);
    draw();
  };
  const note = row.note || (row.agent === board.reference ? "reference" : "");
  return [element("label", {}, tick, " ", row.agent), note ? element("span", { class: "note" }, note) : ""];
}

function drawTable(rows) {
  const { key: by, sign } = sorting;
  rows.sort((a, b) => (a[by] === null) - (b[by] === null) || sign * ((a[by] > b[by]) - (a[by] < b[by])));
  const columns = COLUMNS.filter(([key]) => rows.some(row => row[key] !== null));
  // The scale leaves out the largest loss, which would squeeze all other bars.
  const losses = rows.map(row => -(row.gain ?? 0)).sort((a, b) => b - a);
  const limit = Math.max(0.01, 1.2 * (losses[1] ?? 0), ...rows.map(row => row.gain_high ?? row.gain ?? 0));
  const headings = columns.map(([key, label]) => {
    const heading = element("th", { class: key, tabindex: 0 }, label);
    if (key === by) heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    heading.onclick = () => {
      sorting = { key, sign: key === by ? -sign : ["rank", "capped_rank", "agent"].includes(key) ? 1 : -1 };
      draw();
    };
    heading.onkeydown = event => event.key === "Enter" && heading.click();
    return heading;
  });
  const content = (row, key, show) =>
    key === "agent" ? agentCell(row) : key === "gain_high" ? [gainBar(row, limit)] : [row[key] === null ? "" : show(row[key], row)];
  const kind = row =>
    row.throughput_mbps === null ? "failed" : row.oracle ? "oracle" : row.agent === board.reference ? "reference" : "";
  const lines = rows.map(row =>
    element("tr", { class: kind(row) }, ...columns.map(([key, , show]) => element("td", { class: key }, ...content(row, key, show)))));
  byId("board").replaceChildren(element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...lines));
}

function drawCurves(scenario) {
  const bySnr = board.snrs.map(([label, db]) => [db, rowsOf(scenario, label)]);
  const lines = (scale, ...keys) => [...plotted].map(([name, colour]) => ({
    name,
    colour,
    points: bySnr.flatMap(([db, rows]) => rows
      .filter(row => row.agent === name && row[keys[0]] !== null)
      .map(row => [db, ...keys.map(key => (row[key] === null ? null : scale * row[key]))])),
  }));
  byId("charts").replaceChildren(
    lineChart(board.measure.heading, "SNR (dB)", lines(1, board.measure.column)),
    lineChart(`Gain over ${board.reference} (%)`, "SNR (dB)", lines(100, "gain", "gain_low", "gain_high")),
    lineChart("First-transmission BLER (%)", "SNR (dB)", lines(100, "first_bler"), { rule: 100 * data.limit }),
  );
}

function drawChanges(scenario, snr) {
  const chosen = board.timelines.filter(t => [t.scenario, ""].includes(scenario) && [t.snr, ""].includes(snr));
  const title = t => `${t.scenario}, ${t.kind}`;
  byId("changes").replaceChildren(...[...new Set(chosen.map(title))].flatMap(heading => {
    const own = chosen.filter(t => title(t) === heading);
    const mean = (name, metric, i) => own.reduce((sum, t) => sum + t.agents[name][metric][i], 0) / own.length;
    return [["Mbit/s", 1], ["BLER (%)", 100]].map(([unit, scale], metric) => {
      const lines = [...plotted].filter(([name]) => own.every(t => Object.hasOwn(t.agents, name))).map(([name, colour]) => ({
        name,
        colour,
        points: own[0].agents[name][metric].map((_, i) => [(i - data.before) * own[0].period_ms, scale * mean(name, metric, i)]),
      }));
      return lineChart(`${heading}: ${unit}`, "Time since the change (ms)", lines, { markers: false, rule: null });
    });
  }));
}

function draw() {
  const scenario = byId("scenario").value, snr = byId("snr").value;
  drawTable(rowsOf(scenario, snr));
  byId("legend").replaceChildren(...[...plotted].map(([name, colour]) =>
    element("span", {}, element("i", { style: `background: ${colour}` }), name)));
  drawCurves(scenario);
  drawChanges(scenario, snr);
}

function showFamily() {
  board = data.boards[byId("family").value];
  sorting = { key: board.measure.column, sign: -1 };
  const offer = (id, values) => byId(id).replaceChildren(new Option("All", ""), ...values.map(value => new Option(value, value)));
  offer("scenario", [...new Set(board.views.map(view => view.scenario))].filter(Boolean));
  offer("snr", board.snrs.map(([label]) => label));
  plotted = new Map();
  const best = rowsOf("", "").filter(row => row.rank !== null).slice(0, 5);
  new Set([...best.map(row => row.agent), board.reference]).forEach(plot);
  byId("failures").replaceChildren(...board.failures.map(([agent, condition, seed, error]) =>
    element("details", {}, element("summary", {}, `${agent} failed on ${condition}, seed ${seed}`), element("pre", {}, error))));
  draw();
}

byId("family").append(...data.boards.map((board, index) => new Option(board.title, index)));
byId("family").onchange = showFamily;
byId("scenario").onchange = byId("snr").onchange = draw;
showFamily();
