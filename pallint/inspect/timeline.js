// A lane for each actor. Time runs downwards, and the steps at fault are marked.
function timelineSection(timeline) {
  const actors = [...new Set(timeline.events.map((event) => event.actor))];
  const box = (event) =>
    element(
      "div",
      { className: event.isCulprit ? "event culprit" : "event" },
      element("b", {}, event.action),
      element("code", {}, event.code),
      element("span", { className: "faint" }, event.place),
    );
  const row = (event) =>
    element("tr", {}, ...actors.map((actor) => element("td", {}, actor === event.actor ? box(event) : "")));
  const header = element("tr", {}, ...actors.map((actor) => element("th", { scope: "col" }, actor)));
  const table = element("table", { className: "timeline" }, header, ...timeline.events.map(row));
  return section(
    timeline.title,
    timeline.place,
    element("p", { className: "remark" }, timeline.message),
    element("div", { className: "scroll" }, table),
    element("p", { className: "faint" }, "One possible order, from top to bottom. The steps at fault are red."),
  );
}
