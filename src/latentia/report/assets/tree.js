(() => {
  const tree = document.getElementById("tree");
  const search = tree.querySelector("input");
  const all = [...tree.querySelectorAll("details")];
  const atFirst = all.map((node) => node.open);
  const textOf = (node, part) =>
    node.querySelector(":scope > " + part)?.textContent.toLowerCase() ?? "";

  function filter() {
    const wanted = search.value.trim().toLowerCase();
    all.forEach((node, i) => {
      node.hidden = Boolean(wanted);
      node.open = !wanted && atFirst[i];
      node.classList.remove("found");
    });
    let found = 0;
    for (const node of wanted ? all : []) {
      const inWords = textOf(node, "summary .words").includes(wanted);
      if (!inWords && !textOf(node, ".about ul").includes(wanted)) continue;
      found += 1;
      node.classList.add("found");
      node.hidden = false;
      node.open = !inWords;
      for (let above = node.parentElement; above !== tree; above = above.parentElement) {
        above.hidden = false;
        above.open = true;
      }
    }
    tree.querySelector("output").textContent = wanted ? found + " found" : "";
  }

  search.addEventListener("input", filter);
  for (const button of tree.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      search.value = "";
      filter();
      all.forEach((node, i) => (node.open = i === 0 || button.value === "open"));
    });
  }
})();
