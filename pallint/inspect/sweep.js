const PLOT = { width: 760, height: 340, left: 64, right: 16, top: 20, bottom: 44 };

function statusClass(row) {
  return row.status.replaceAll(" ", "-");
}

// Empty cells come last in either direction.
function compareCells([, one], [, other], sign) {
  if (one === null || other === null) return (one === null) - (other === null);
  const areNumbers = typeof one === "number" && typeof other === "number";
  return sign * (areNumbers ? one - other : `${one}`.localeCompare(`${other}`, "en", { numeric: true }));
}

function variantTable(sweep, lines) {
  const body = element("tbody", {}, ...lines.values());
  const headings = sweep.columns.map((name, column) => {
    const heading = element("th", { scope: "col" }, element("button", { type: "button" }, name));
    heading.addEventListener("click", () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      headings.forEach((each) => each.removeAttribute("aria-sort"));
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const sorted = sweep.rows.toSorted((a, b) => compareCells(a.cells[column], b.cells[column], sign));
      body.append(...sorted.map((row) => lines.get(row)));
    });
    return heading;
  });
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body);
  return element("div", { className: "variants" }, table);
}

// A logarithmic axis over whole powers of two.
function logAxis(values, from, to) {
  const powers = values.map(Math.log2);
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b)) - 0.25);
  const high = Math.ceil(powers.reduce((a, b) => Math.max(a, b)) + 0.25);
  const step = Math.ceil((high - low) / 10);
  const ticks = Array.from({ length: Math.floor((high - low) / step) + 1 }, (_, at) => 2 ** (low + at * step));
  const place = (value) => from + ((to - from) * (Math.log2(value) - low)) / (high - low);
  return { low: 2 ** low, high: 2 ** high, ticks, place };
}

function roofline(rows, dots) {
  const tera = (rate) => rate / 1e12;
  const short = (value) => `${value >= 1 ? Math.round(value) : Number(value.toPrecision(2))}`;
  const roofs = [...new Map(rows.map(({ point: { roof } }) => [`${roof.chip} ${tera(roof.peak).toFixed()}`, roof])).values()];
  const ridge = (roof) => roof.peak / roof.bandwidth;
  const [right, floor] = [PLOT.width - PLOT.right, PLOT.height - PLOT.bottom];
  const x = logAxis([...rows.map((row) => row.point.intensity), ...roofs.map(ridge)], PLOT.left, right);
  const rates = [...rows.map((row) => row.point.rate), ...roofs.flatMap((roof) => [roof.peak, roof.bandwidth * x.low])];
  const y = logAxis(rates.map(tera), floor, PLOT.top);
  const label = (text, across, down, anchor, more) => shape("text", { x: across, y: down, "text-anchor": anchor, ...more }, text);
  const drawRoof = (roof) => {
    const corners = [[x.low, roof.bandwidth * x.low], [ridge(roof), roof.peak], [x.high, roof.peak]];
    const points = corners.map(([intensity, rate]) => `${x.place(intensity)},${y.place(tera(rate))}`).join(" ");
    const name = `${roof.chip}: ${short(tera(roof.peak))} TFLOP/s, ${short(roof.bandwidth / 1e9)} GB/s`;
    return [shape("polyline", { points }), label(name, right, y.place(tera(roof.peak)) - 10, "end")];
  };
  for (const row of rows) {
    const at = { cx: x.place(row.point.intensity), cy: y.place(tera(row.point.rate)) };
    dots.set(row, shape("circle", { ...at, r: 5, class: statusClass(row) }, shape("title", {}, row.label)));
  }
  return shape(
    "svg",
    { class: "roofline", viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": "Roofline plot" },
    ...x.ticks.flatMap((tick) => [
      shape("line", { x1: x.place(tick), x2: x.place(tick), y1: PLOT.top, y2: floor }),
      label(short(tick), x.place(tick), floor + 16, "middle"),
    ]),
    ...y.ticks.flatMap((tick) => [
      shape("line", { x1: PLOT.left, x2: right, y1: y.place(tick), y2: y.place(tick) }),
      label(short(tick), PLOT.left - 6, y.place(tick) + 4, "end"),
    ]),
    label("matrix FLOPs for each byte of memory traffic", (PLOT.left + right) / 2, PLOT.height - 6, "middle"),
    label("TFLOP/s at most", -(PLOT.top + floor) / 2, 14, "middle", { transform: "rotate(-90)" }),
    ...roofs.flatMap(drawRoof),
    ...[...dots.values()].reverse(), // the usable ones on top
  );
}

function legend(rows) {
  const kinds = new Map(rows.map((row) => [row.status, statusClass(row)]));
  return element("p", { className: "legend" }, ...[...kinds].map(([text, className]) => element("span", { className }, text)));
}

function sweepSection(sweep) {
  const line = (row) =>
    element("tr", { className: statusClass(row), tabIndex: 0 }, ...row.cells.map(([text]) => element("td", {}, text)));
  const lines = new Map(sweep.rows.map((row) => [row, line(row)]));
  const dots = new Map();
  const plotted = sweep.rows.filter((row) => row.point);
  const plot = plotted.length
    ? [roofline(plotted, dots), legend(plotted)]
    : [element("p", { className: "faint" }, "A roofline needs matrix FLOPs, and a chip whose rates are known.")];
  const detail = element("div", { className: "detail", ariaLive: "polite" });

  function choose(chosen) {
    for (const [row, node] of [...lines, ...dots]) node.classList.toggle("chosen", row === chosen);
    const notes = chosen.notes.map((note) => element("p", { className: statusClass(chosen) }, note));
    detail.replaceChildren(element("code", {}, chosen.entry), ...notes, ...(chosen.wrong ? [wrongMap(chosen.wrong)] : []));
  }
  lines.forEach((node, row) => node.addEventListener("focus", () => choose(row)));
  dots.forEach((node, row) => node.addEventListener("click", () => lines.get(row).focus()));
  choose(sweep.rows[0]);
  const hint = "Click a heading to sort, and a row or a point for its entry.";
  return section(sweep.title, hint, variantTable(sweep, lines), detail, ...plot);
}
