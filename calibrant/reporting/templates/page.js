// A table that is too wide for the screen becomes a list, with its headings beside the cells.
function fitTables() {
  for (const table of document.querySelectorAll(".wide > table")) {
    table.classList.remove("listed");
    if (table.offsetWidth <= table.parentElement.clientWidth + 1) continue;
    const [headings, ...rows] = table.rows;
    for (const row of rows) {
      for (const cell of row.cells) cell.dataset.label = headings.cells[cell.cellIndex].textContent;
    }
    table.classList.add("listed");
  }
}
fitTables();
addEventListener("resize", fitTables);
addEventListener("toggle", fitTables, true);

function unfoldAll() {
  for (const section of document.querySelectorAll("details")) section.open = true;
}
addEventListener("beforeprint", unfoldAll);
document.querySelector("nav button")?.addEventListener("click", unfoldAll);

// The page scrolls itself, since MLflow's frame may not follow a link.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const section = document.querySelector(link.hash).closest("details");
    section.open = true;
    section.scrollIntoView();
  });
}
