// Filters and pages the list of trials. The page reads well without it.
const byId = (id) => document.getElementById(id);

byId("theme").hidden = false;
byId("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
});

if (byId("list")) listTrials(JSON.parse(byId("index").textContent));

function listTrials(index) {
  const [list, form, more] = ["list", "filters", "more"].map(byId);
  const scenarios = new Map(index.scenarios);
  const rows = new Map([...list.children].map((row) => [Number(row.id.split("-")[1]), row]));
  const blank = list.querySelector("summary").cloneNode(true);
  const packs = document.querySelectorAll(".pack");
  const unpacked = new Map();
  // A pack holds markup that orch escaped as it wrote the page. Nothing else becomes markup.
  const policy = window.trustedTypes?.createPolicy("packs", { createHTML: (markup) => markup });
  let matching = [];
  let shown = 0;

  function unpack(number) {
    if (!unpacked.has(number)) {
      const bytes = Uint8Array.from(atob(packs[number].textContent), (letter) => letter.charCodeAt(0));
      const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
      unpacked.set(number, new Response(stream).json());
    }
    return unpacked.get(number);
  }

  async function fill(row, place) {
    try {
      const markup = (await unpack(Math.floor(place / index.pack)))[place % index.pack];
      row.insertAdjacentHTML("beforeend", policy ? policy.createHTML(markup) : markup);
    } catch (error) {
      row.append(`This trial cannot be unpacked: ${error.message}`);
    }
  }

  function rowAt(place) {
    if (!rows.has(place)) {
      const row = Object.assign(document.createElement("details"), { className: "row", id: `trial-${place}` });
      const cells = row.appendChild(blank.cloneNode(true)).children;
      index.trials[place].forEach((text, cell) => (cells[cell].textContent = text));
      cells[0].className = `badge ${index.trials[place][0]}`;
      row.addEventListener("toggle", () => fill(row, place), { once: true });
      rows.set(place, row);
    }
    return rows.get(place);
  }

  function showMore() {
    const added = matching.slice(shown, shown + index.page).map(rowAt);
    list.append(...added);
    shown += added.length;
    more.hidden = shown === matching.length;
    const [some, all] = [matching.length, index.trials.length].map((number) => number.toLocaleString("en"));
    byId("shown").textContent = matching.length ? `${some} of ${all}` : `None of ${all} matches`;
    return added;
  }

  function filter() {
    const wanted = Object.fromEntries(new FormData(form));
    const words = wanted.text.toLowerCase().split(/\s+/).filter(Boolean);
    matching = [...index.trials.keys()].filter((place) => {
      const [verdict, scenario, agent] = index.trials[place];
      const text = words.length ? index.trials[place].join(" ").toLowerCase() : "";
      return (
        Object.entries({ verdict, scenario, agent }).every(([key, value]) => !wanted[key] || wanted[key] === value) &&
        ["tag", "goal"].every((key) => !wanted[key] || scenarios.get(scenario)?.[key].includes(wanted[key])) &&
        words.every((word) => text.includes(word))
      );
    });
    list.replaceChildren();
    shown = 0;
    showMore();
  }

  function choose(values) {
    for (const field of form.querySelectorAll("[name]")) field.value = values[field.name] ?? "";
    filter();
  }

  function reveal(hash) {
    const place = Number(/^#trial-(\d+)$/.exec(hash)?.[1]);
    if (place in index.trials && !byId(`trial-${place}`)) {
      const [verdict, scenario, agent] = index.trials[place];
      choose({ verdict, scenario, agent });
      while (!byId(`trial-${place}`) && !more.hidden) showMore();
    }
    const row = byId(hash.slice(1));
    if (row?.matches("details")) {
      row.open = true;
      row.scrollIntoView();
      row.firstElementChild.focus();
      return true;
    }
  }

  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", () => choose({}));
  more.addEventListener("click", () => showMore()[0].firstElementChild.focus());
  addEventListener("hashchange", () => reveal(location.hash));
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (link?.dataset.agent) choose(link.dataset);
    else if (link?.hash === location.hash && reveal(link.hash)) event.preventDefault();
    const row = event.target.closest("#list > details > summary")?.parentElement;
    if (row && !row.open) history.replaceState(null, "", `#${row.id}`);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.target.matches("input, select") && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      form.elements.text.focus();
    }
  });

  form.hidden = false;
  byId("partial")?.remove();
  filter();
  if (location.hash) reveal(location.hash);
}
