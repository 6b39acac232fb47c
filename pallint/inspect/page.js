const PLAY_MILLISECONDS = 350;
const data = JSON.parse(document.getElementById("data").textContent);

function operandTable(launch) {
  const row = (tag, texts) => element("tr", {}, ...texts.map((text) => element(tag, {}, text)));
  const rows = [row("th", data.columns), ...launch.table.map((texts) => row("td", texts))];
  return element("div", { className: "scroll" }, element("table", { className: "operands" }, ...rows));
}

function memoryBar(budget) {
  const filled = element("span", {});
  filled.style.width = budget.share ? `${Math.min(Math.max(100 * budget.share, 1), 100)}%` : "0";
  const fits = budget.verdict === "fits";
  return element(
    "div",
    { className: fits ? "memory" : "memory over", title: budget.parts },
    element("b", {}, budget.space),
    element("div", { className: "bar" }, filled),
    budget.text + (fits ? "" : `: ${budget.verdict}`),
  );
}

function gridPoint(grid, step) {
  const point = [];
  for (const size of [...grid].reverse()) {
    point.unshift(step % size);
    step = Math.floor(step / size);
  }
  return `(${point.join(", ")})`;
}

function windowText(chart, step) {
  const starts = chart.stepStarts[step];
  const region = starts.map((start, axis) => `${start}:${start + chart.block[axis]}`).join(", ");
  const verb = chart.role === "output" ? "writes" : "reads";
  if (chart.stepCells[step] < 0) return `${verb} [${region}], outside the array`;
  const isRagged = starts.some((start, axis) => start + chart.block[axis] > chart.shape[axis]);
  const isKept = chart.isCopied && step > 0 && `${chart.stepStarts[step - 1]}` === `${starts}`;
  return `${verb} [${region}]${isRagged ? ", padded" : ""}${isKept ? ", kept" : ""}`;
}

// Returns the figure, and a function that shows one step in it.
function drawChart(chart, goTo) {
  const cells = chart.cells.map((cell) => {
    const title = cell.status ? `steps: ${cell.visits}, fetches: ${cell.fetches}` : "not drawn";
    const node = element("td", { className: `cell ${cell.status ?? "skipped"}`, title }, cell.text);
    if (cell.visits) node.addEventListener("click", () => goTo(cell.first_steps[0]));
    return node;
  });
  const isWide = chart.columns.length > 8;
  const heading = (scope) => (label) =>
    element("th", { scope }, (label ?? "...").replace(":", isWide && scope === "col" ? ":\u200b" : ":"));
  const width = chart.columns.length;
  const rows = chart.rows.map((label, row) =>
    element("tr", {}, heading("row")(label), ...cells.slice(row * width, (row + 1) * width)),
  );
  const header = element("tr", {}, element("th", {}), ...chart.columns.map(heading("col")));
  const current = element("p", { className: "window" });
  const figure = element(
    "figure",
    {},
    element("figcaption", {}, element("h2", {}, chart.name), element("span", { className: "faint" }, chart.role)),
    element("div", { className: "scroll" }, element("table", {}, header, ...rows)),
    current,
    ...chart.remarks.map((remark) => element("p", { className: "remark" }, remark)),
  );
  function show(step) {
    cells.forEach((node, at) => {
      const cell = chart.cells[at];
      const isCurrent = at === chart.stepCells[step];
      node.classList.toggle("current", isCurrent);
      node.classList.toggle("seen", !isCurrent && cell.visits > 0 && cell.first_steps[0] < step);
    });
    current.textContent = windowText(chart, step);
    current.classList.toggle("outside", chart.stepCells[step] < 0);
  }
  return { figure, show };
}

// For the steps of a launch, or for the copies of a pipeline, which have no grid.
function stepper(launch) {
  const last = launch.listed - 1;
  const slider = element("input", { type: "range", min: 0, max: last, value: 0, ariaLabel: launch.grid ? "Grid step" : "Copy" });
  const label = element("output", {});
  const play = element("button", { type: "button" }, "Play");
  const charts = launch.charts.map((chart) => drawChart(chart, goTo));
  let timer = null;

  function goTo(step) {
    slider.value = step;
    const shown = slider.valueAsNumber;
    const limit = launch.listed < launch.steps ? ` (first ${launch.listed} shown)` : "";
    const count = `${shown} of ${launch.steps}`;
    const where = launch.grid ? `step ${count}: program ids ${gridPoint(launch.grid, shown)}` : `copy ${count}`;
    label.textContent = where + limit;
    charts.forEach((chart) => chart.show(shown));
  }
  function toggle() {
    clearInterval(timer);
    const advance = () => goTo((slider.valueAsNumber + 1) % launch.listed);
    timer = timer === null ? setInterval(advance, PLAY_MILLISECONDS) : null;
    play.textContent = timer === null ? "Play" : "Pause";
  }
  slider.addEventListener("input", () => goTo(slider.valueAsNumber));
  play.addEventListener("click", toggle);
  goTo(0);
  return [
    element("div", { className: "controls" }, play, slider, label),
    element("div", { className: "charts" }, ...charts.map((chart) => chart.figure)),
  ];
}

function streamParts(stream) {
  const caption = element("p", {}, stream.text);
  return stream.charts.length ? stepper(stream).toSpliced(1, 0, caption) : [caption];
}

function launchSection(launch) {
  return section(
    launch.title,
    launch.place,
    element("p", {}, launch.gridText),
    operandTable(launch),
    ...launch.memory.map(memoryBar),
    ...launch.totals.map((line) => element("p", {}, line)),
    ...(launch.charts.length ? stepper(launch) : []),
    ...launch.streams.flatMap(streamParts),
  );
}

document.querySelector("main").append(
  ...data.witnesses.map(witnessSection),
  ...data.timelines.map(timelineSection),
  ...data.sweeps.map(sweepSection),
  ...data.launches.map(launchSection),
  ...data.remarks.map((remark) => element("p", { className: "faint" }, remark)),
);
document.querySelector("footer").hidden = !data.launches.some((launch) => launch.charts.length + launch.streams.length);
