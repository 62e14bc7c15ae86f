// Users' text reaches the page only through textContent and fillText, never as markup.
"use strict";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const all = (parent, selector) => [...parent.querySelectorAll(selector)];
const dataOf = (section) => JSON.parse(section.querySelector("script").textContent);
const clamp = (at, count) => Math.max(0, Math.min(count - 1, Math.floor(at)));
const range = (count) => [...Array(count).keys()];
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

function onArrows(element, move) {
  element.addEventListener("keydown", (event) => {
    if (event.key in ARROWS && !event.altKey && !event.metaKey) {
      event.preventDefault();
      move(...ARROWS[event.key]);
    }
  });
}

// A word of the answer lights its causes while it is pointed at, and stays once it is chosen.
function startDialogue(section) {
  const { words, first } = dataOf(section);
  const parts = all(section, "[data-part]"), buttons = all(section, "button");
  let chosen = first;

  function light(word) {
    parts.forEach((part) => (part.className = ""));
    for (const [at, strength] of words[word].lit) {
      parts[at].className = strength > 0 ? "lit for" : "lit against";
      parts[at].style.setProperty("--strength", Math.abs(strength));
    }
    section.querySelector(".says").textContent = words[word].says;
    // In a long message, the strongest cause scrolls into view.
    const [strongest] = [...words[word].lit].sort((a, b) => b[1] - a[1]);
    const part = parts[strongest?.[0]], box = part?.parentElement;
    if (box) box.scrollTop = part.offsetTop - box.offsetTop - box.clientHeight / 2;
  }

  function choose(word) {
    chosen = word;
    buttons.forEach((button, at) => {
      button.setAttribute("aria-pressed", at === word);
      button.tabIndex = at === word ? 0 : -1;
    });
    light(word);
  }

  buttons.forEach((button, at) => {
    button.onpointerenter = () => light(at);
    button.onpointerleave = () => light(chosen);
    button.onfocus = button.onclick = () => choose(at);
    onArrows(button, (across, down) => buttons[clamp(at + across + down, words.length)].focus());
  });
  if (words.length) choose(chosen);
}

async function inflate(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function sized(canvas, width, height) {
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "11px system-ui", textBaseline: "middle", imageSmoothingEnabled: false });
  return pen;
}

async function startMaps(section) {
  const { rows: packed, labels, layers, heads, start, folded = [], sinks = [], signed, steps } = dataOf(section);
  const find = (selector) => section.querySelector(selector);
  const [atlas, map] = all(section, "canvas");
  const [layer, head, side, step, unfold] = ["layer", "head", "side", "step", "unfold"].map(
    (name) => find(`[name=${name}]`),
  );
  const bytes = [];
  await Promise.all(Object.entries(packed).map(async ([at, text]) => (bytes[at] = await inflate(text))));
  const isSink = new Set(sinks), isFolded = new Set(folded);
  const chosenHead = () => layer.selectedIndex * heads + head.selectedIndex;
  let rows, keys, frame, tiles, picture, place, query = start[2], key;

  // Frame 2 of two sides is their difference. A token that a side lacks has no label there.
  const isDifference = () => side && frame === 2;
  const isSigned = range(layers * heads).map((at) => signed.includes(Math.floor(at / heads)));
  const stored = (of, at, q, k) => {
    const level = bytes[q][(of * layers * heads + at) * (q + 1) + k];
    return (isSigned[at] && level & 1 ? -1 : 1) * (level / 255) ** 2;
  };
  const hasRow = (q) => !side || labels.every((own, at) => own[q] !== null || frame === 1 - at);
  const weight = (at, q, k) =>
    isDifference() ? stored(1, at, q, k) - stored(0, at, q, k) : stored(frame, at, q, k);
  const name = (at) => {
    const own = isDifference() ? labels.map((each) => each[at]) : [labels[side ? frame : 0][at]];
    return [...new Set(own)].map((text) => text ?? "∅").join(" → ");
  };
  const inkOf = (value, k) =>
    isSink.has(k) ? "muted" : !isDifference() ? (value < 0 ? "error" : "attention") : value > 0 ? "b" : "a";
  const percent = (value) => {
    const size = 100 * Math.abs(value);
    return size < 0.1 ? "under 0.1%" : `${value < 0 ? "−" : ""}${size.toFixed(size < 2 ? 1 : 0)}%`;
  };

  // One head as an image of at most `most` pixels a side. Each keeps its strongest cell.
  function draw(at, most, inks) {
    const width = Math.min(most, keys.length), height = Math.min(most, rows.length);
    const values = new Float32Array(width * height), from = new Int32Array(width * height).fill(-1);
    let peak = 0.05;
    rows.forEach((q, y) => {
      const line = Math.floor((y * height) / rows.length) * width;
      for (let x = 0, whole = hasRow(q); whole && keys[x] <= q; x++) {
        const value = weight(at, q, keys[x]), pixel = line + Math.floor((x * width) / keys.length);
        if (!isSink.has(keys[x])) peak = Math.max(peak, Math.abs(value));
        if (Math.abs(value) >= Math.abs(values[pixel])) [values[pixel], from[pixel]] = [value, keys[x]];
      }
    });
    const image = new ImageData(width, height);
    from.forEach((k, pixel) => {
      if (k < 0) return;
      const size = Math.abs(values[pixel]), ink = inks[inkOf(values[pixel], k)];
      const share = isSink.has(k) ? size / 2 : Math.sqrt(size / peak);
      image.data.set([...ink.map((full, c) => inks.ground[c] + share * (full - inks.ground[c])), 255], 4 * pixel);
    });
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    canvas.getContext("2d").putImageData(image, 0, 0);
    return canvas;
  }

  const palette = () =>
    Object.fromEntries(
      ["ground", "muted", "attention", "error", "a", "b"].map((ink) => [
        ink,
        colour(ink).match(/\w\w/g).map((hex) => parseInt(hex, 16)),
      ]),
    );
  const room = () => section.clientWidth - 32;
  const tileSize = () => Math.max(3, Math.min(Math.floor((room() - 18) / layers), Math.floor(420 / heads), 96));

  function showAll() {
    frame = side ? side.selectedIndex : step ? step.valueAsNumber : 0;
    keys = range(labels[0].length).filter((at) => unfold?.checked || !isFolded.has(at));
    rows = keys.filter((at) => bytes[at]);
    keys = keys.filter((at) => at <= rows.at(-1));
    if (!rows.includes(query)) query = start[2];
    const inks = palette();
    tiles = range(layers * heads).map((at) => draw(at, tileSize() - 1, inks));
    if (steps) {
      find(".sample").textContent = steps[frame].says;
      step.setAttribute("aria-valuetext", steps[frame].step);
      for (const curve of all(document, ".curve")) {
        const x = (100 * steps[frame].step) / curve.dataset.last;
        curve.querySelector("line").setAttribute("transform", `translate(${x})`);
      }
    }
    showHead();
  }

  function showHead() {
    const size = tileSize(), pen = sized(atlas, 20 + size * layers, (signed.length ? 30 : 18) + size * heads);
    const every = Math.ceil(16 / size);
    Object.assign(pen, { fillStyle: colour("muted"), strokeStyle: colour("for"), textAlign: "center", lineWidth: 2 });
    range(layers).forEach((at) => at % every || pen.fillText(at, 18 + (at + 0.5) * size, 8));
    range(heads).forEach((at) => at % every || pen.fillText(at, 8, 16 + (at + 0.5) * size));
    signed.forEach((at) => pen.fillText("±", 18 + (at + 0.5) * size, 23 + size * heads));
    tiles.forEach((tile, at) =>
      pen.drawImage(tile, 18 + Math.floor(at / heads) * size, 16 + (at % heads) * size, size - 1, size - 1),
    );
    pen.strokeRect(17.5 + layer.selectedIndex * size, 15.5 + head.selectedIndex * size, size, size);
    picture = draw(chosenHead(), Math.min(room(), 640) - 80, palette());
    const strength = (k) => (isSink.has(k) ? -1 : Math.abs(weight(chosenHead(), query, k)));
    key = keys.filter((k) => k <= query).reduce((best, k) => (strength(k) > strength(best) ? k : best));
    showCell();
  }

  function showCell() {
    const margin = 76, most = Math.min(room(), 640) - margin - 2;
    const width = Math.min(most / keys.length, 28), height = Math.min(most / rows.length, Math.max(width, 14));
    place = (event) => [(event.offsetX - margin) / width, (event.offsetY - margin) / height];
    const pen = sized(map, margin + width * keys.length + 2, margin + height * rows.length + 2);
    pen.drawImage(picture, margin, margin, width * keys.length, height * rows.length);
    const label = (tokens, size, chosen, x) =>
      tokens.forEach((at, index) => {
        if (size < 10 && at !== chosen) return;
        pen.fillStyle = colour(at === chosen ? "text" : "muted");
        pen.fillText([...name(at)].slice(0, 14).join(""), x, margin + (index + 0.5) * size, margin - 6);
      });
    pen.strokeStyle = colour("for");
    pen.lineWidth = 2;
    pen.strokeRect(margin + keys.indexOf(key) * width, margin + rows.indexOf(query) * height, width, height);
    pen.textAlign = "right";
    label(rows, height, query, margin - 4);
    pen.textAlign = "left";
    pen.rotate(-Math.PI / 2);
    label(keys, width, key, 4 - margin);

    const at = chosenHead(), read = hasRow(query) ? keys.filter((k) => k <= query) : [];
    const amount = isDifference()
      ? `${percent(stored(0, at, query, key))} in A, ${percent(stored(1, at, query, key))} in B`
      : percent(weight(at, query, key));
    find(".cell").textContent = read.length
      ? `Head ${layer.value}.${head.value}: “${name(query)}” (${query}) reads “${name(key)}” (${key})` +
        `${isSink.has(key) ? ", an attention sink" : ""}: ${amount}`
      : `Only one side has token ${query}.`;
    const peak = Math.max(0.05, ...read.map((k) => (isSink.has(k) ? 0 : Math.abs(weight(at, query, k)))));
    find(".row").replaceChildren(
      ...read.map((k) => {
        const value = weight(at, query, k), token = document.createElement("span");
        Object.assign(token, { textContent: name(k), className: k === key ? "lit chosen" : "lit" });
        token.style.cssText = `--ink:var(--${inkOf(value, k)});--strength:${Math.min(1, Math.abs(value) / peak)}`;
        return token;
      }),
    );
  }

  function pickHead(across, down) {
    layer.selectedIndex = clamp(across, layers);
    head.selectedIndex = clamp(down, heads);
    showHead();
  }

  function pickCell(across, down) {
    query = rows[clamp(down, rows.length)];
    key = Math.min(keys[clamp(across, keys.length)], query);
    showCell();
  }

  atlas.onclick = (event) => pickHead((event.offsetX - 18) / tileSize(), (event.offsetY - 16) / tileSize());
  onArrows(atlas, (across, down) => pickHead(layer.selectedIndex + across, head.selectedIndex + down));
  map.onclick = map.onmousemove = (event) => pickCell(...place(event));
  onArrows(map, (across, down) => pickCell(keys.indexOf(key) + across, rows.indexOf(query) + down));
  layer.onchange = head.onchange = showHead;
  for (const control of [side, unfold]) control?.addEventListener("change", showAll);
  step?.addEventListener("input", showAll);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showAll);
  [layer.selectedIndex, head.selectedIndex] = start;
  let drawnFor; // A notebook may lay the page out long after it has loaded.
  new ResizeObserver(() =>
    requestAnimationFrame(() => drawnFor !== room() && (drawnFor = room()) > 160 && showAll()),
  ).observe(section);
}

all(document, ".Dialogue").forEach(startDialogue);
all(document, ".Maps:has(canvas)").forEach(startMaps);
// In a notebook, the frame grows to fit the page.
if (window.frameElement) {
  const fit = () => (frameElement.style.height = `${document.body.offsetHeight + 1}px`);
  new ResizeObserver(fit).observe(document.body);
}
