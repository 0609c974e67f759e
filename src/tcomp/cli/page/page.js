for (const section of document.querySelectorAll("section")) {
  const graph = section.querySelector(".graph");
  const rows = [...graph.querySelectorAll("tr[id]")];

  section.querySelector("input").addEventListener("input", ({ target }) => {
    const wanted = target.value.toLowerCase();
    graph.classList.toggle("filtered", wanted !== "");
    for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
  });

  graph.addEventListener("click", ({ target }) => {
    const row = target.closest("tr[id]");
    if (!row) return;
    for (const old of graph.querySelectorAll(".near, .chosen")) old.classList.remove("near", "chosen");
    row.classList.add("chosen");
    for (const edge of graph.querySelectorAll(`[data-ends~="${row.id}"]`)) {
      edge.classList.add("near");
      for (const end of edge.dataset.ends.split(" ")) document.getElementById(end).classList.add("near");
    }
  });
}
