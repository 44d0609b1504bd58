// What the links carry, for the chosen operation and time.
const { loads, routes } = run.traffic;
const [loadStarts, routeStarts, hopStarts] = [loads.counts, routes.counts, routes.lengths].map(startsOf);
const linkCount = links.bytes.length;

const shareOf = (bytes, link, seconds) => (bytes && bytes / (links.bandwidth[link] * seconds));
const onAxis = (link) => state.axis === null || links.kind[link] === state.axis;

// An operation with all that is inside it, or all of them.
const familyOf = remembering((operation) => new Set(operation === null ? operations.keys() : [operation, ...operations[operation].holds]));

const bytesOf = remembering((operation) => {
  if (operation === null) return links.bytes;
  const bytes = new Float64Array(linkCount);
  for (const member of familyOf(operation)) {
    for (const [transfer, runs] of operations[member].transfers) {
      for (let at = loadStarts[transfer]; at < loadStarts[transfer + 1]; at++) bytes[loads.links[at]] += runs * loads.bytes[at];
    }
  }
  return bytes;
});

const listOf = (link) => usage.lists[usage.curves[link]];
const levelsOf = (link) => usage.levels.subarray(usage.curves[link] * frameCount, (usage.curves[link] + 1) * frameCount);

// Each link's utilisation: over the run, while the operation ran, or at one time. Use at a time is not
// kept by operation, so there the operation only picks the links.
const sharesFor = remembering((operation, ...frames) => {
  const [bytes, shares] = [bytesOf(operation), new Float32Array(linkCount)];
  const seconds = operation === null ? run.time / TICKS : operations[operation].seconds;
  for (let link = 0; link < linkCount; link++) {
    if (!bytes[link]) continue;
    shares[link] = frames.length ? usage.levels[usage.curves[link] * frameCount + frames[listOf(link)]] / usage.full : shareOf(bytes[link], link, seconds);
  }
  return shares;
});
const framesAt = (time) => (time === null ? [] : usage.copied.map((copied) => frameOf(simulated(time, copied))));
const shownShares = () => sharesFor(state.operation, ...framesAt(state.time));

// The share at the top of the colour scale. It stays put while time moves.
function topShare() {
  if (state.time !== null) return 1;
  const most = shownShares().reduce((most, share, link) => (share > most && onAxis(link) ? share : most), 0) || 1;
  const step = 10 ** Math.floor(Math.log10(most));
  return Math.min(1, Math.ceil(most / step - 1e-6) * step);
}

function busiestLinks(count) {
  const [shares, best] = [shownShares(), []];
  for (let link = 0; link < linkCount; link++) {
    if (shares[link] <= (shares[best[count - 1]] ?? 0) || !onAxis(link)) continue;
    best.push(link);
    best.sort((a, b) => shares[b] - shares[a]).splice(count);
  }
  return best;
}

// Whose bytes are on a link: `byOperation` has them all, and `pairs` those whose routes the page holds.
const trafficOn = remembering((link, chosen) => {
  const [byOperation, pairs, crossing] = [[], new Map(), new Map()];
  for (const operation of familyOf(chosen)) {
    let total = 0;
    for (const [transfer, runs] of operations[operation].transfers) {
      const own = loads.links.subarray(loadStarts[transfer], loadStarts[transfer + 1]);
      const at = countUpTo(own, link) - 1;
      if (own[at] !== link) continue;
      total += runs * loads.bytes[loadStarts[transfer] + at];
      if (!crossing.has(transfer)) crossing.set(transfer, routesOver(transfer, link));
      for (const route of crossing.get(transfer)) {
        const hops = routes.links.subarray(hopStarts[route], hopStarts[route + 1]);
        const [source, target] = [links.source[hops[0]], links.target[hops.at(-1)]];
        const key = `${source} ${target} ${operation}`;
        if (!pairs.has(key)) pairs.set(key, { source, target, operation, bytes: 0, links: [] });
        pairs.get(key).bytes += runs * routes.bytes[route];
        pairs.get(key).links.push(...hops);
      }
    }
    if (total) byOperation.push({ operation, bytes: total });
  }
  const heaviestFirst = (rows) => rows.sort((a, b) => b.bytes - a.bytes);
  return { byOperation: heaviestFirst(byOperation), pairs: heaviestFirst([...pairs.values()]) };
});

// A route is listed once for each time that it crosses the link.
function routesOver(transfer, link) {
  const found = [];
  for (let route = routeStarts[transfer]; route < routeStarts[transfer + 1]; route++) {
    for (let hop = hopStarts[route]; hop < hopStarts[route + 1]; hop++) if (routes.links[hop] === link) found.push(route);
  }
  return found;
}
