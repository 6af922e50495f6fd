// Draws the `Exploration` of explorer.py. Users' text goes only into text nodes and canvases.
(() => {
  "use strict";
  const { steps, first_step, measures, profile_axis, rows, palette } = JSON.parse(
    document.getElementById("exploration").textContent,
  );
  const root = document.getElementById("explorer");
  const find = (selector) => root.querySelector(selector);
  const PAGE = 30; // rows that the list grows by
  const PROSE_LENGTH = 40; // a longer cell wraps
  const MAX_MAP_LABELS = 40;
  const DIMMED = "#d5dae1";

  // `chosen` is a place among the step's parts, and `pointed` among the rows. Either may be null.
  const state = { step: steps[first_step], chosen: null, words: [], listed: PAGE, pointed: null };
  const colour = (part) => palette[part % palette.length];
  const number = (n) => n.toLocaleString("en");
  const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
  const shorten = (text, most) => (text.length > most ? text.slice(0, most - 1) + "…" : text);
  const titleOf = (part) => `${state.step.noun} ${state.step.parts[part].label}`;

  function element(tag, ...children) {
    const made = document.createElement(tag);
    made.append(...children);
    return made;
  }

  Chart.defaults.animation = false;
  Chart.defaults.maintainAspectRatio = false;
  Chart.defaults.color = "#1f2733";
  Chart.defaults.font.family = getComputedStyle(root).fontFamily;
  Chart.defaults.plugins.legend.display = false;

  // The parts, and their profiles

  function listParts() {
    const buttons = state.step.parts.map((part, k) => {
      const share = element("small", `${(100 * part.share).toFixed(part.share < 0.1 ? 1 : 0)}%`);
      const button = element("button", share, element("b", titleOf(k)), element("span", part.about));
      button.type = "button";
      button.style.setProperty("--colour", colour(k));
      button.addEventListener("click", () => choose(state.chosen === k ? null : k));
      return button;
    });
    find(".parts").replaceChildren(...buttons);
  }

  const profileChart = new Chart(find(".profile canvas"), {
    type: measures.length ? "line" : "bar",
    options: {
      indexAxis: "y",
      scales: {
        x: {
          ticks: { maxRotation: 0, stepSize: measures.length ? 1 : undefined },
          title: { display: true, text: profile_axis },
          grid: { color: ({ tick }) => (tick?.value === 0 ? "#8a94a3" : "#eef0f3") },
        },
        y: { offset: true, grid: { display: false }, ticks: { autoSkip: false, font: { size: 11 } } },
      },
    },
  });

  function drawProfiles() {
    const { step, chosen } = state;
    const isLit = (k) => chosen === null || k === chosen;
    const series = (part, k) => ({
      label: titleOf(k),
      data: part.profile,
      borderColor: isLit(k) ? colour(k) : DIMMED,
      backgroundColor: isLit(k) ? colour(k) : DIMMED,
      borderWidth: measures.length ? (k === chosen ? 3 : 1.5) : 0,
      pointRadius: 2,
      order: isLit(k) ? 0 : 1,
    });
    // Topics have words of their own, so only one can be drawn at a time.
    const single = chosen ?? 0;
    const labels = measures.length ? measures : step.parts[single].measures;
    profileChart.data = {
      labels: labels.map((text) => shorten(text, 20)),
      datasets: measures.length ? step.parts.map(series) : [series(step.parts[single], single)],
    };
    profileChart.update();
    const showsAll = measures.length && chosen === null;
    find(".profile h3").textContent = showsAll ? "All profiles" : `Profile of ${titleOf(single)}`;
  }

  // The rows: their map, their list, and the one that is pointed at

  const searchable = rows?.names.map((name, i) => [name, ...rows.cells[i]].join("\n").toLowerCase());

  function litRows() {
    const { step, chosen, words } = state;
    const isInPart = (i) => chosen === null || step.part_of_row[i] === chosen;
    return step.typical_first.filter(
      (i) => isInPart(i) && words.every((word) => searchable[i].includes(word)),
    );
  }

  const dot = (i) => ({ x: rows.points[i][0], y: rows.points[i][1], row: i });
  const pixelsOf = (chart, { x, y }) => [
    chart.scales.x.getPixelForValue(x),
    chart.scales.y.getPixelForValue(y),
  ];

  // Colours repeat, so each part has its label on the map too, above the middle of its rows.
  let mapLabels = [];
  function placeLabels() {
    const quantile = (values, q) => values.sort((a, b) => a - b)[Math.floor(q * values.length)];
    mapLabels = state.step.parts.slice(0, MAX_MAP_LABELS).flatMap((part, k) => {
      const points = rows.points.filter((_, i) => state.step.part_of_row[i] === k);
      if (!points.length) return [];
      const [x, y] = [0.5, 0.97].map((q, axis) => quantile(points.map((p) => p[axis]), q));
      return [{ x, y, text: shorten(part.label, 18) }];
    });
  }

  const annotations = {
    id: "annotations",
    afterDatasetsDraw(chart) {
      const pen = chart.ctx;
      pen.save();
      Object.assign(pen, { font: `650 12px ${Chart.defaults.font.family}`, textAlign: "center" });
      Object.assign(pen, { lineWidth: 4, lineJoin: "round", strokeStyle: "#fff" });
      pen.fillStyle = Chart.defaults.color;
      for (const label of mapLabels) {
        const [x, y] = pixelsOf(chart, label);
        const half = pen.measureText(label.text).width / 2 + 2;
        const place = [Math.min(Math.max(x, half), chart.width - half), y];
        pen.strokeText(label.text, ...place);
        pen.fillText(label.text, ...place);
      }
      if (state.pointed !== null) {
        Object.assign(pen, { lineWidth: 2, strokeStyle: Chart.defaults.color });
        pen.beginPath();
        pen.arc(...pixelsOf(chart, dot(state.pointed)), 7, 0, 2 * Math.PI);
        pen.stroke();
      }
      pen.restore();
    },
  };

  const hiddenAxis = { display: false, min: -0.05, max: 1.05 };
  const mapChart =
    rows &&
    new Chart(find(".map canvas"), {
      type: "scatter",
      plugins: [annotations],
      options: {
        events: [], // `pointAt` is shared with the list and the keyboard
        parsing: false,
        scales: { x: hiddenAxis, y: hiddenAxis },
        plugins: { tooltip: { enabled: false } },
      },
    });

  function drawMap(lit) {
    const dots = [...state.step.parts, "dimmed"].map(() => []);
    const isLit = new Set(lit);
    rows.names.forEach((_, i) => dots.at(isLit.has(i) ? state.step.part_of_row[i] : -1).push(dot(i)));
    const radius = (n) => Math.min(Math.max(75 / Math.sqrt(n), 1.5), 4);
    // A few rows that a search has found must stand out from thousands.
    const litRadius = radius(state.words.length ? lit.length : rows.names.length);
    mapChart.data.datasets = dots.map((data, k) => ({
      data,
      backgroundColor: k < dots.length - 1 ? colour(k) + "cc" : DIMMED,
      pointRadius: k < dots.length - 1 ? litRadius : radius(rows.names.length),
      borderWidth: 0,
    }));
    mapChart.update();
  }

  function listRows(lit) {
    const heading = [rows.noun, state.step.noun, ...rows.columns].map((name) => element("th", name));
    const lines = lit.slice(0, state.listed).map((i) => {
      const part = state.step.part_of_row[i];
      const cells = [rows.names[i], state.step.parts[part].label, ...rows.cells[i]].map((text) => {
        const cell = element("td", text);
        cell.classList.toggle("prose", text.length > PROSE_LENGTH);
        return cell;
      });
      const line = element("tr", ...cells);
      line.dataset.row = i;
      line.tabIndex = i === lit[0] ? 0 : -1; // one stop for Tab; the arrows go on from there
      line.style.setProperty("--colour", colour(part));
      return line;
    });
    find("thead").replaceChildren(element("tr", ...heading));
    find("tbody").replaceChildren(...lines);
    find(".more").hidden = lit.length <= state.listed;
    const within = state.chosen === null ? "" : ` in ${titleOf(state.chosen)}`;
    const sampled = rows.names.length < rows.total ? " of the sample" : "";
    find("[role=status]").textContent =
      counted(lit.length, rows.noun) + sampled + within + (lit.length > 1 ? ", most typical first" : "");
  }

  function pointAt(i) {
    if (i === state.pointed) return;
    state.pointed = i;
    mapChart.draw();
    const tip = find(".tip");
    tip.hidden = i === null;
    if (i === null) return;
    const values = rows.columns.map((name, j) =>
      element("span", element("i", name), " ", rows.cells[i][j] || "–"),
    );
    const title = `${rows.noun} ${rows.names[i]} · ${titleOf(state.step.part_of_row[i])}`;
    tip.replaceChildren(element("b", title), element("div", ...values));
    const [x, y] = pixelsOf(mapChart, dot(i));
    const map = find(".map");
    const within = Math.min(Math.max(x - tip.offsetWidth / 2, 0), map.offsetWidth - tip.offsetWidth);
    const isBelow = y < map.offsetHeight / 2;
    tip.style.left = `${Math.max(0, map.offsetLeft + within)}px`;
    tip.style.top = `${map.offsetTop + y + (isBelow ? 14 : -14 - tip.offsetHeight)}px`;
  }

  function rowUnder(event) {
    const point = { x: event.offsetX, y: event.offsetY };
    const [nearest] = mapChart.getElementsAtEventForMode(event, "nearest", { intersect: false });
    const reach = event.pointerType === "touch" ? 24 : 14; // pixels
    if (!nearest || Math.hypot(nearest.element.x - point.x, nearest.element.y - point.y) > reach) {
      return null;
    }
    return mapChart.data.datasets[nearest.datasetIndex].data[nearest.index].row;
  }

  function listenToRows() {
    const [canvas, body] = [find(".map canvas"), find("tbody")];
    const leave = (event) => event.pointerType !== "touch" && pointAt(null);
    for (const type of ["pointermove", "pointerdown"]) {
      canvas.addEventListener(type, (event) => pointAt(rowUnder(event)));
    }
    for (const type of ["pointerover", "focusin"]) {
      body.addEventListener(type, ({ target }) => pointAt(Number(target.closest("tr").dataset.row)));
    }
    canvas.addEventListener("pointerleave", leave);
    body.addEventListener("pointerleave", leave);
    body.addEventListener("focusout", () => pointAt(null));
    body.addEventListener("keydown", (event) => {
      const sibling = { ArrowDown: "nextSibling", ArrowUp: "previousSibling" }[event.key];
      if (!sibling) return;
      event.preventDefault();
      event.target[sibling]?.focus();
    });
    root.addEventListener("keydown", (event) => event.key === "Escape" && pointAt(null));
    find("[type=search]").addEventListener("input", ({ target }) => {
      state.words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
      showRows();
    });
    find(".more").addEventListener("click", () => {
      state.listed += PAGE;
      listRows(litRows());
      body.children[state.listed - PAGE]?.focus();
    });
  }

  // What a change of state redraws

  function showRows() {
    const lit = litRows();
    state.listed = PAGE;
    pointAt(null);
    drawMap(lit);
    listRows(lit);
    find(".listing").scrollTop = 0;
  }

  function choose(part) {
    state.chosen = part;
    root.querySelectorAll(".parts button").forEach((button, k) => {
      button.setAttribute("aria-pressed", k === part);
    });
    drawProfiles();
    if (rows) showRows();
  }

  const slider = find("[type=range]");
  function showStep() {
    state.step = steps[slider.valueAsNumber];
    const said = counted(state.step.parts.length, state.step.noun);
    find(".stepper output").textContent = said;
    slider.setAttribute("aria-valuetext", said);
    listParts();
    if (rows) placeLabels();
    choose(null);
  }

  slider.addEventListener("input", showStep);
  for (const button of root.querySelectorAll(".stepper button")) {
    button.addEventListener("click", () => {
      slider.valueAsNumber += Number(button.value);
      showStep();
    });
  }
  if (rows) listenToRows();
  showStep();
})();
