// The plots, drawn by Plotly.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#808080", "#c9a400", "#6a3fd1"];
const DASHES = ["solid", "dash", "dot", "dashdot"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x"];
const MOST_CHARTS = 12, MOST_LINES = 40, LONGEST_LABEL = 44;
// An agent keeps its style in every family; those plotted at first get the colours first.
const STYLED = [...new Set(data.boards.flatMap(board => board.featured.rank).concat(data.boards.flatMap(board => board.agents.map(agent => agent.name))))];

function styleAt(place) {
  // The three lists have no common factor in their lengths, so that neighbours differ in all three.
  return { colour: COLOURS[place % COLOURS.length], dash: DASHES[place % DASHES.length], symbol: SYMBOLS[place % SYMBOLS.length] };
}
const styleOf = name => styleAt(STYLED.indexOf(name));

// Plotly reads tags in its texts.
const asText = text => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const shortened = text => (text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL / 2)}…${text.slice(1 - LONGEST_LABEL / 2)}` : text);
const scaled = (values, factor) => values.map(value => ((value ?? null) === null ? null : factor * value));
const themed = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function line(name, style, x, y, { low, high, markers = true } = {}) {
  const errors = low && { array: y.map((value, i) => high[i] - value), arrayminus: y.map((value, i) => value - low[i]), thickness: 1 };
  return {
    name: asText(shortened(name)), x, y, type: "scatter", mode: markers ? "lines+markers" : "lines",
    line: { color: style.colour, dash: style.dash }, marker: { symbol: style.symbol, color: style.colour },
    ...(errors && low.every(value => value !== null) ? { error_y: errors } : {}),
  };
}

function layoutOf({ traces, xLabel, yLabel, xScale, yScale, rule, xRule, height }) {
  const ticks = xScale === "log" && xRule === undefined ? { tickvals: [...new Set(traces.flatMap(trace => trace.x))] } : {};
  const axis = text => ({ title: { text: asText(text) }, automargin: true, gridcolor: themed("line"), zerolinecolor: themed("faint") });
  const limit = { type: "line", xref: "paper", x0: 0, x1: 1, y0: rule, y1: rule, line: { color: themed("faint"), dash: "dot", width: 1 } };
  return {
    height: height ?? 290 + 19 * Math.min(traces.length, 14), margin: { t: 8, r: 8, b: 8, l: 8 },
    paper_bgcolor: themed("card"), plot_bgcolor: themed("card"), font: { color: themed("ink"), family: "system-ui, sans-serif" },
    xaxis: { ...axis(xLabel), type: xScale ?? "linear", ...ticks }, yaxis: { ...axis(yLabel), type: yScale ?? "linear" },
    showlegend: !height, legend: { x: 0, xref: "container", y: 0, yref: "container", yanchor: "bottom", orientation: "h" },
    shapes: rule ? [limit] : xRule ? [{ ...limit, xref: "x", yref: "paper", x0: xRule, x1: xRule, y0: 0, y1: 1 }] : [], dragmode: false, hoverlabel: { namelength: -1 },
  };
}

// The file stands alone, so it says what it shows.
function saveAsSvg({ data, layout, clientWidth }, title) {
  const place = `${currentBoard().title}; ${state.scenario || "all scenarios"}; ${state.snr || "all SNRs"}`;
  const heading = { text: `${asText(title)}<br><sub>${asText(place)}</sub>`, font: { size: 15 } };
  const titled = { ...layout, title: heading, margin: { ...layout.margin, t: 64 } };
  const size = { width: Math.max(clientWidth, 640), height: layout.height + 56 };
  Plotly.downloadImage({ data, layout: titled }, { format: "svg", filename: title.replace(/\W+/g, "-").slice(0, 80), ...size });
}

// Each chart is { title, traces, xLabel, yLabel } and optionally { xScale, yScale, rule, xRule, height, width, layout }.
function drawSection(id, charts) {
  const section = byId(id), holder = section.querySelector(".charts");
  holder.querySelectorAll(".plot").forEach(Plotly.purge);
  section.hidden = !charts.length;
  const shown = charts.slice(0, MOST_CHARTS);
  const plots = shown.map(({ title, width }) => element("div", { class: "plot", role: "img", "aria-label": title, style: `min-width: ${width ?? 0}px` }));
  const figures = shown.map(({ title }, i) => {
    const save = element("button", { type: "button", "aria-label": `Save SVG: ${title}` }, "Save SVG");
    save.onclick = () => saveAsSvg(plots[i], title);
    return element("figure", {}, element("figcaption", {}, element("span", {}, title), save), plots[i]);
  });
  const rest = charts.length > MOST_CHARTS ? [element("p", {}, `${charts.length - MOST_CHARTS} more; choose a scenario.`)] : [];
  holder.replaceChildren(...figures, ...rest);
  shown.forEach((chart, i) =>
    Plotly.newPlot(plots[i], chart.traces, { ...layoutOf(chart), ...chart.layout }, { displayModeBar: false, responsive: true }));
}

function chartsOfScores() {
  const board = currentBoard(), { snrs, measure, reference } = board;
  // Where scenarios have different SNRs, one line against the SNR would jump among links.
  const byScenario = !state.scenario && !board.sharesSnrs;
  const views = byScenario
    ? scenariosOf(board).map(name => [asText(shortened(name)), rowsOf(name, "")])
    : snrs.map(([label, db]) => [db, rowsOf(state.scenario, label)]).filter(([, rows]) => rows.length);
  const x = views.map(([place]) => place);
  const lines = (key, factor, hasInterval) => state.plotted.map(name => {
    const of = column => scaled(views.map(([, rows]) => rows.find(row => row.name === name)[column]), factor);
    const trace = line(name, styleOf(name), x, of(key), hasInterval ? { low: of(`${key}_low`), high: of(`${key}_high`) } : {});
    return byScenario ? { ...trace, mode: "markers" } : trace;
  });
  const across = byScenario ? { xLabel: "Scenario", xScale: "category", layout: { scattermode: "group" } } : { xLabel: "SNR (dB)" };
  const chart = (title, yLabel, traces, rule) => ({ title, traces, yLabel, rule, ...across });
  return views.length < 2 ? [] : [
    chart(measure.heading, measure.heading, lines(measure.column, 1)),
    chart(`Gain over ${reference}`, "Gain (%)", lines("gain", 100, true)),
    chart("First-transmission BLER", "BLER (%)", lines("judged_bler", 100), 100 * board.ceiling),
  ];
}

function gridChart() {
  const board = currentBoard(), gains = board.agents.find(agent => agent.name === state.agent)?.grid;
  if (!gains) return [];
  const scenarios = scenariosOf(board), snrs = board.snrs.map(([label]) => label);
  const z = scenarios.map(() => snrs.map(() => null));
  scaled(gains, 100).forEach((gain, i) => (z[scenarios.indexOf(board.cells[i][0])][snrs.indexOf(board.cells[i][1])] = gain));
  const trace = {
    type: "heatmap", x: snrs, z, zmid: 0, xgap: 2, ygap: 2, hoverongaps: false, showscale: false,
    colorscale: [[0, "#d9772f"], [0.5, "#f2f2f2"], [1, "#3d8fd1"]], textfont: { color: "#111" },
    text: z.map(row => row.map(gain => spelt(gain, "+.1f"))), texttemplate: "%{text}", hovertemplate: "%{x}: %{text} %<extra></extra>",
  };
  const ticks = { tickvals: [...scenarios.keys()], ticktext: scenarios.map(name => asText(shortened(name))) };
  return [{
    title: `Gain of ${state.agent} over ${board.reference} (%)`, traces: [trace], xLabel: "SNR", yLabel: "",
    height: 90 + 28 * scenarios.length, width: 170 + 52 * snrs.length,
    layout: {
      xaxis: { type: "category", automargin: true, showgrid: false },
      yaxis: { ...ticks, autorange: "reversed", automargin: true, showgrid: false, zeroline: false },
    },
  }];
}

function blerChart() {
  const board = currentBoard(), scenarios = scenariosOf(board);
  const traces = state.plotted.map(name => {
    const blers = scenarios.map(scenario => rowsOf(scenario, state.snr).find(row => row.name === name)?.judged_bler);
    return { ...line(name, styleOf(name), scenarios.map(own => asText(shortened(own))), scaled(blers, 100)), mode: "markers" };
  });
  const scales = { xScale: "category", yScale: board.ceiling && board.ceiling < 0.02 ? "log" : "linear", layout: { scattermode: "group" } };
  return [{ title: "First-transmission BLER; the dotted line is the ceiling", traces, xLabel: "", yLabel: "BLER (%)", rule: 100 * board.ceiling, ...scales }];
}

function frontierCharts() {
  const { frontier, measure, ceiling, reference } = currentBoard();
  const curves = frontier.filter(own => own.scenario === state.scenario && state.plotted.includes(own.agent));
  const chart = (title, yLabel, traces) => ({ title, traces, xLabel: "Measured BLER", yLabel, xScale: "log", xRule: ceiling });
  const gains = own => line(own.agent, styleOf(own.agent), own.equal_bler, scaled(own.equal_bler_gain, 100),
    { low: scaled(own.equal_bler_gain_low, 100), high: scaled(own.equal_bler_gain_high, 100) });
  return !curves.length ? [] : [
    chart(measure.heading, measure.heading, curves.map(own => line(own.agent, styleOf(own.agent), own.bler, own[measure.column]))),
    chart(`Gain over ${reference} at equal BLER`, "Gain (%)", curves.map(gains)),
  ];
}

function sweepCharts() {
  const { sweeps, measure, reference } = currentBoard();
  return sweeps.filter(axis => axis.scenario === state.scenario).flatMap(({ name, scale, lines }) => {
    // The points of a swept parameter are agents of their own in the table, so its lines need no tick.
    const drawn = lines.filter(own => name.includes(".") || state.plotted.includes(own.agent)).slice(0, MOST_LINES);
    const traces = (factor, ...keys) => drawn.map((own, place) => {
      const [y, low, high] = keys.map(key => scaled(own.figures[key], factor));
      const style = name.includes(".") || drawn.some(other => other !== own && other.agent === own.agent) ? styleAt(place) : styleOf(own.agent);
      if (scale !== "category") return line(own.label, style, own.x, y, { low, high });
      return { ...line(own.label, style, own.x.map(asText), y, { low, high }), type: "bar" };
    });
    const chart = (title, yLabel, own) => ({ title: `${title}, against ${name}`, traces: own, xLabel: name, yLabel, xScale: scale });
    return [
      chart(measure.heading, measure.heading, traces(1, "mean", "low", "high")),
      chart(`Gain over ${reference}`, "Gain (%)", traces(100, "gain", "gain_low", "gain_high")),
    ];
  });
}

function meanOf(curves) {
  return curves[0].map((_, i) => {
    const known = curves.map(curve => curve[i]).filter(value => value !== null);
    return known.length ? known.reduce((sum, value) => sum + value) / known.length : null;
  });
}

function seriesCharts(section) {
  const chosen = currentBoard().series.filter(own =>
    own.section === section && ["", own.scenario].includes(state.scenario) && ["", own.snr].includes(state.snr));
  const byTitle = new Map();
  for (const own of chosen) {
    const title = `${own.title}: ${own.quantity}`;
    byTitle.set(title, [...(byTitle.get(title) ?? []), own]);
  }
  return [...byTitle].map(([title, bySnr]) => {
    const { axis, axis_label, quantity } = bySnr[0], liesAcross = section === "distributions";
    const traces = state.plotted.flatMap(name => {
      const curves = bySnr.flatMap(own => own.agents.filter(([agent]) => agent === name).map(([, values]) => values));
      if (!curves.length) return [];
      const [x, y] = liesAcross ? [meanOf(curves), axis] : [axis, meanOf(curves)];
      return [line(name, styleOf(name), x, y, { markers: false })];
    });
    return { title, traces, xLabel: liesAcross ? quantity : axis_label, yLabel: liesAcross ? axis_label : quantity };
  }).filter(chart => chart.traces.length);
}

function drawPlots() {
  drawSection("frontier", frontierCharts());
  drawSection("blers", blerChart());
  drawSection("sweeps", sweepCharts());
  drawSection("charts", chartsOfScores());
  drawSection("grid", gridChart());
  for (const section of ["distributions", "changes", "curves"]) drawSection(section, seriesCharts(section));
}
