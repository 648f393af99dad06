const body = document.querySelector("#findings tbody"), rows = [...body.rows];  // the worst first
const heads = [...document.querySelectorAll("#findings th")], selects = [...document.querySelectorAll("#filters select")];
const filter = document.getElementById("filter"), grouped = document.getElementById("grouped");
const texts = new Map(rows.map(row => [row, [...row.cells].map(cell => `${cell.textContent} ${cell.title}`).join(" ").toLowerCase()]));

function show() {
  const words = filter.value.toLowerCase().split(/\s+/), chosen = selects.filter(select => select.value);
  const fitting = rows.filter(row => words.every(word => texts.get(row).includes(word))
    && chosen.every(select => row.dataset[select.name].split(" ").includes(select.value)));
  const groups = new Map();
  for (const row of fitting) {
    const key = grouped.checked ? row.dataset.group : row;
    groups.has(key) ? groups.get(key).push(row) : groups.set(key, [row]);
  }
  const others = new Map([...groups.values()].map(group => [group[0], group.length - 1]));
  for (const row of rows) {
    row.hidden = !others.has(row);
    const culprit = row.querySelector(".culprit");
    others.get(row) ? culprit.dataset.more = others.get(row) : delete culprit.dataset.more;
  }
  const suffix = grouped.checked ? `, in ${groups.size} groups` : "";
  document.getElementById("count").textContent = `${fitting.length} of ${rows.length}${suffix}`;
}
document.getElementById("filters").addEventListener("input", show);
show();

heads.forEach((head, column) => head.addEventListener("click", () => {
  const sign = head.ariaSort === "ascending" ? -1 : 1, collator = new Intl.Collator("en", {numeric: column > 0});
  for (const other of heads) other.ariaSort = null;
  head.ariaSort = sign > 0 ? "ascending" : "descending";
  const key = row => row.cells[column].dataset.key ?? row.cells[column].textContent;
  const sorted = [...rows].sort((a, b) => !key(a) - !key(b) || sign * collator.compare(key(a), key(b)));  // blanks last
  body.replaceChildren(...sorted);
}));
