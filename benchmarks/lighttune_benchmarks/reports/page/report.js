// Ties the filters to the table and the plots.
function offer(id, options) {
  byId(id).replaceChildren(...options.map(([text, value]) => new Option(text, value)));
  byId(id).value = state[id];
}

function draw() {
  const board = currentBoard(), twice = text => [text, text];
  offer("family", data.boards.map((own, place) => [own.title, place]));
  offer("scenario", [["All", ""], ...scenariosOf(board).map(twice)]);
  offer("snr", [["All", ""], ...board.snrs.map(([label]) => label).filter(snr => viewOf(state.scenario, snr)).map(twice)]);
  offer("agent", board.agents.filter(agent => agent.grid).map(agent => twice(agent.name)));
  byId("track").value = state.track;
  byId("more").checked = state.more;
  drawTable();
  drawPlots();
}

for (const id of ["family", "track", "scenario", "snr", "agent", "more"]) {
  byId(id).onchange = ({ target }) => {
    const forgotten = { family: { plotted: undefined, sort: "", order: "" }, track: { plotted: undefined, agent: "", sort: "", order: "" } }[id];
    choose({ ...state, ...forgotten, [id]: id === "more" ? target.checked : target.value });
    writeAddress();
    draw();
  };
}
matchMedia("(prefers-color-scheme: dark)").onchange = matchMedia("print").onchange = drawPlots;
addEventListener("popstate", writeAddress); // Going back between the page's own sections keeps the choices.
readAddress();
draw();
