const table = document.getElementById("rule-table");
const headings = [...table.tHead.rows[0].cells];
const rows = [...table.tBodies[0].rows];
const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join("\t").toLowerCase());
const alphabet = new Intl.Collator(undefined, { numeric: true });

// A search keeps the rules that hold every word. A printed page says so too.
document.getElementById("search").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
  rows.forEach((row, place) => (row.hidden = !words.every((word) => texts[place].includes(word))));
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").value = words.length ? `${shown} of ${rows.length} rules match “${target.value}”` : "";
});

headings.forEach((heading, column) => {
  heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    headings.forEach((other) => (other.ariaSort = null));
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const number = (text) => parseFloat(text.replace(/[,<>]/g, ""));
    const compare = heading.classList.contains("number") ? (a, b) => number(a) - number(b) : alphabet.compare;
    const keyed = rows.map((row) => [row.cells[column].textContent, row]);
    // Empty cells go last in either direction.
    keyed.sort(([a], [b]) => (a && b ? sign * compare(a, b) : !a - !b));
    table.tBodies[0].replaceChildren(...keyed.map(([, row]) => row));
  });
});
