// A click on a heading of a `sortable` table sorts it, by each cell's data-sort number or else by its text.
const collator = new Intl.Collator("en", { numeric: true });
for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const sign = heading.ariaSort === "descending" ? 1 : -1;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const compare = (a, b) =>
        "sort" in a.dataset ? a.dataset.sort - b.dataset.sort : collator.compare(a.textContent, b.textContent);
      const rows = [...table.tBodies[0].rows];
      table.tBodies[0].append(...rows.sort((a, b) => sign * compare(a.cells[column], b.cells[column])));
    });
  });
}

// A link to a folded section opens it.
function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}
addEventListener("hashchange", openTarget);
openTarget();

// The search box hides the rows and sections that lack one of its words. A finding's row stays with its section.
const search = document.getElementById("search");
if (search) {
  const text = element => {
    const cells = element.cells ? [...element.cells].map(cell => cell.textContent).join(" ") : element.textContent;
    const link = element.closest("#findings") && element.querySelector("a");
    return `${cells} ${link ? document.getElementById(link.hash.slice(1)).textContent : ""}`.toLowerCase();
  };
  let parts;
  search.addEventListener("input", () => {
    parts ??= [...document.querySelectorAll("details.sought, tbody.sought > tr")].map(part => [part, text(part)]);
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const [part, content] of parts) part.hidden = !words.every(word => content.includes(word));
    const shown = document.querySelectorAll("#findings tbody tr:not([hidden])").length;
    document.getElementById("matches").textContent = words.length ? `Findings that match: ${shown}` : "";
  });
}
