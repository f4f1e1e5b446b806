// Choosing an access, the lesson's controls and the theme.

// Scrolls the box alone: the page stays where it is.
function reveal(box, part) {
  if (!part) return;
  const outer = box.getBoundingClientRect(), inner = part.getBoundingClientRect();
  if (inner.top < outer.top + 28 || inner.bottom > outer.bottom) box.scrollTop += inner.top - outer.top - outer.height / 2;
}

function setUp(view) {
  const rows = [...view.querySelectorAll("tbody tr")], marks = [...view.querySelectorAll("[data-sites]")];
  const sitesOf = mark => mark.dataset.sites.split(" ").map(Number);
  let chosen;

  function choose(site) {
    chosen = Math.max(0, Math.min(site, rows.length - 1));
    rows.forEach((row, at) => {
      row.classList.toggle("chosen", at === chosen);
      row.querySelector("button").tabIndex = at === chosen ? 0 : -1;
      row.querySelector("button").setAttribute("aria-pressed", at === chosen);
    });
    for (const mark of marks) mark.classList.toggle("chosen", sitesOf(mark).includes(chosen));
    const row = rows[chosen], {space, size, ideal, lanes} = row.dataset, drawing = view.querySelector(".drawing");
    view.querySelector(".about").replaceChildren(row.querySelector("template").content.cloneNode(true));
    if (lanes) draw(drawing, {space, size: +size, ideal: +ideal, lanes: lanes.split(",").map(a => (a ? BigInt(a) : null))});
    else drawing.textContent = "No sampled warp reaches this access.";
    reveal(view.querySelector(".sites"), row);
    if (marks.length) reveal(view.querySelector(".source"), view.querySelector(".source .chosen"));
  }

  view.addEventListener("click", ({target}) => {
    if (marks.includes(target)) {
      // A second click goes on to the next access at the same place, such as the store of a `+=`.
      const sites = sitesOf(target), again = view.lastClicked === target;
      choose(sites[again ? (sites.indexOf(chosen) + 1) % sites.length : 0]);
    } else if (rows.includes(target.closest("tr"))) choose(rows.indexOf(target.closest("tr")));
    view.lastClicked = target;
  });
  view.addEventListener("keydown", event => {
    const next = {ArrowDown: chosen + 1, ArrowUp: chosen - 1, Home: 0, End: rows.length}[event.key];
    if (next === undefined || !event.target.closest(".source, .sites")) return;
    event.preventDefault();
    choose(next);
    if (event.target.closest(".sites")) rows[chosen].querySelector("button").focus();
  });
  choose(+view.dataset.first);
}

// A repository has hundreds of kernels, so each is drawn when it comes near.
const waiting = new Set([...document.querySelectorAll(".view[data-first]")].filter(view => view.querySelector(".panel")));
const wake = view => waiting.delete(view) && setUp(view);
const watcher = new IntersectionObserver(seen => seen.forEach(each => each.isIntersecting && wake(each.target)), {rootMargin: "800px"});
for (const view of waiting) {
  watcher.observe(view);
  for (const type of ["focusin", "click"]) view.addEventListener(type, () => wake(view), {capture: true});
}
addEventListener("beforeprint", () => waiting.forEach(wake));

const lesson = document.querySelector("#lesson form");
function teach() {
  const {space, size, stride, offset} = Object.fromEntries(new FormData(lesson));
  const lanes = Array.from({length: WARP}, (_, lane) => BigInt((lane * stride + +offset) * size));
  const type = lesson.elements.size.selectedOptions[0].text;
  document.getElementById("lesson-code").textContent = `${type} v = data[${stride} * lane + ${offset}];`;
  // Lanes that read the same wide element are served in pairs.
  const ideal = +stride ? 0 : Math.ceil(size / 8);
  draw(document.querySelector("#lesson .drawing"), {space, size: +size, lanes, ideal});
}
lesson.addEventListener("input", teach);
teach();

const theme = document.getElementById("theme");
theme.setAttribute("aria-pressed", matchMedia("(prefers-color-scheme: dark)").matches);
theme.addEventListener("click", () => {
  const dark = theme.getAttribute("aria-pressed") !== "true";
  theme.setAttribute("aria-pressed", dark);
  document.documentElement.dataset.theme = dark ? "dark" : "light";
});
