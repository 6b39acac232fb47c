const MAP = { most: 448, cell: 28, top: 20, letter: 7 };

// The indices of a row of the map, which runs through all axes but the last.
function rowIndex(shape, row) {
  const index = [];
  for (const size of shape.slice(0, -1).reverse()) {
    index.unshift(row % size);
    row = Math.floor(row / size);
  }
  return index.join(", ");
}

function wrongMap(wrong) {
  const total = wrong.shape.reduce((a, b) => a * b, 1);
  const width = wrong.shape.at(-1) ?? 1;
  const [rows, columns] = [wrong.counts.length, wrong.counts[0].length];
  const [high, wide] = [rows, columns].map((count) => Math.min(MAP.cell, MAP.most / count));
  const labels = wrong.counts.map((_, row) => rowIndex(wrong.shape, row * wrong.cell[0]));
  const left = 12 + MAP.letter * Math.max(...labels.map((label) => label.length));
  const cells = wrong.counts.flatMap((counts, row) =>
    counts.map((count, column) => {
      const [first, start] = [row * wrong.cell[0], column * wrong.cell[1]];
      const [last, end] = [Math.min(first + wrong.cell[0], total / width) - 1, Math.min(start + wrong.cell[1], width)];
      const size = (last + 1 - first) * (end - start);
      const lines = labels[row] && `rows [${labels[row]}] to [${rowIndex(wrong.shape, last)}], `;
      const place = { x: left + column * wide, y: MAP.top + row * high, width: wide, height: high };
      const paint = count ? { class: "bad", "fill-opacity": 0.35 + (0.65 * count) / size } : {};
      return shape("rect", { ...place, ...paint }, shape("title", {}, `${lines}columns ${start}:${end}: ${count} of ${size} wrong`));
    }),
  );
  const down = labels.map((label, row) =>
    shape("text", { x: left - 6, y: MAP.top + (row + 0.5) * high + 4, "text-anchor": "end" }, label),
  );
  const across = wrong.counts[0].flatMap((_, column) =>
    column % 4 ? [] : [shape("text", { x: left + column * wide, y: MAP.top - 6 }, `${column * wrong.cell[1]}`)],
  );
  const [right, bottom] = [left + columns * wide + 24, MAP.top + rows * high];
  const frame = { width: right, viewBox: `0 0 ${right} ${bottom}`, role: "img", "aria-label": "Wrong elements" };
  const count = wrong.counts.flat().reduce((a, b) => a + b);
  const summary = `${count.toLocaleString("en")} of ${total.toLocaleString("en")} wrong, in shape (${wrong.shape.join(", ")})`;
  const legend = `A cell is ${wrong.cell.join(" × ")} elements. Red ones hold wrong elements; the last axis runs across.`;
  return element(
    "figure",
    { className: "wrong-map" },
    element("figcaption", {}, element("h2", {}, wrong.array), element("span", { className: "faint" }, summary)),
    shape("svg", frame, ...cells, ...down, ...across),
    element("p", { className: "faint" }, legend),
  );
}

function witnessSection(wrong) {
  const reason = element("p", { className: "wrong" }, wrong.reason);
  return section(`differs from ${wrong.equals}`, wrong.call, reason, wrongMap(wrong));
}
