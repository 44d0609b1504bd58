// Whose bytes a run's links carry, which traffic.py and sending.py packed. An operation is given by its title.
class Traffic {
  constructor(traffic, links) {
    Object.assign(this, traffic, { links });
    const { loads, routes, sending } = traffic;
    [this.loadStarts, this.routeStarts, this.hopStarts, this.chipStarts] = [loads.counts, routes.counts, routes.lengths, sending.spans.chips].map(startsOf);
    this.numbers = new Map(this.operations.map(({ title }, number) => [title, number]));
  }

  // An operation with all that is inside it, or all of them. Another run's may have none here.
  familyOf = remembering((title) => {
    const number = this.numbers.get(title);
    return new Set(title === null ? this.operations.keys() : number === undefined ? [] : [number, ...this.operations[number].holds]);
  });

  secondsOf = (title) => this.operations[this.numbers.get(title)]?.seconds ?? 0;
  isPartial = (title) => title !== null && [...this.familyOf(title)].some((each) => this.operations[each].isPartial);

  bytesOf = remembering((title) => {
    if (title === null) return this.links.bytes;
    const [{ loads, loadStarts }, bytes] = [this, new Float64Array(this.links.bytes.length)];
    for (const member of this.familyOf(title)) {
      for (const [transfer, runs] of this.operations[member].transfers) {
        for (let at = loadStarts[transfer]; at < loadStarts[transfer + 1]; at++) bytes[loads.links[at]] += runs * loads.bytes[at];
      }
    }
    return bytes;
  });

  // The bytes on a link by operation, and by those pairs whose routes the page holds. At a time, they are
  // those of one run of each transfer, for the pairs that have started it and not yet ended it.
  on = remembering((link, title, time) => {
    const [byOperation, pairs] = [new Map(), new Map()];
    for (const { operation, runs, bytes, routes, series } of this.usersOf(link, title)) {
      const underWay = time === null ? null : series.filter((each) => this.covers(each, time));
      if (underWay?.length === 0) continue;
      const count = underWay ? 1 : runs;
      let left = bytes;
      for (const route of routes) {
        if (underWay && !underWay.some((each) => this.coversPair(each, time, route))) {
          left -= route.bytes;
          continue;
        }
        const key = `${route.source} ${route.target} ${operation}`;
        if (!pairs.has(key)) pairs.set(key, { ...route, key, operation, bytes: 0, links: [] });
        pairs.get(key).bytes += count * route.bytes;
        pairs.get(key).links.push(...route.links);
      }
      if (left > ROUNDING * bytes) byOperation.set(operation, { operation, bytes: count * left + (byOperation.get(operation)?.bytes ?? 0) });
    }
    const heaviestFirst = (rows) => [...rows.values()].sort((a, b) => b.bytes - a.bytes);
    return { byOperation: heaviestFirst(byOperation), pairs: heaviestFirst(pairs) };
  });

  // Each transfer of each operation that crosses a link.
  usersOf = remembering((link, title) => {
    const [users, crossing, { spans, series }] = [new Map(), new Map(), this.sending];
    for (const operation of this.familyOf(title)) {
      for (const [transfer, runs] of this.operations[operation].transfers) {
        const own = this.loads.links.subarray(this.loadStarts[transfer], this.loadStarts[transfer + 1]);
        const at = countUpTo(own, link) - 1;
        if (own[at] !== link) continue;
        if (!crossing.has(transfer)) crossing.set(transfer, this.routesOver(transfer, link));
        const bytes = this.loads.bytes[this.loadStarts[transfer] + at];
        users.set(`${operation} ${transfer}`, { operation, runs, bytes, routes: crossing.get(transfer), series: [] });
      }
    }
    series.span.forEach((span, each) => users.get(`${spans.operation[span]} ${spans.transfer[span]}`)?.series.push(each));
    return [...users.values()];
  });

  // A route is listed once for each time that it crosses the link.
  routesOver(transfer, link) {
    const [{ routes, routeStarts, hopStarts }, found] = [this, []];
    for (let route = routeStarts[transfer]; route < routeStarts[transfer + 1]; route++) {
      for (let hop = hopStarts[route]; hop < hopStarts[route + 1]; hop++) {
        if (routes.links[hop] !== link) continue;
        const links = routes.links.subarray(hopStarts[route], hopStarts[route + 1]);
        found.push({ source: this.links.source[links[0]], target: this.links.target[links.at(-1)], bytes: routes.bytes[route], links });
      }
    }
    return found;
  }

  // Whether a time falls in any run of a series.
  covers(each, time, start = this.sending.series.start[each], end = this.sending.series.end[each]) {
    const { shift, period, count } = this.sending.series;
    const since = time - shift[each] - start;
    return since >= 0 && since - period[each] * Math.min(count[each] - 1, Math.floor(since / (period[each] || 1))) < end - start;
  }

  // The same from when a pair's source starts until either chip ends. Packets travel on after their source has.
  coversPair(each, time, { source, target }) {
    const { series, byChip, cohorts } = this.sending;
    if (cohorts[source] !== series.cohort[each]) return false;
    const [first, stop] = this.chipStarts.subarray(series.span[each]);
    if (first === stop) return true;
    const placeOf = (chip) => first + countUpTo(byChip.chip.subarray(first, stop), chip) - 1;
    const end = Math.min(byChip.end[placeOf(target)], this.sending.hasBuffers ? Infinity : byChip.end[placeOf(source)]);
    return this.covers(each, time, byChip.start[placeOf(source)], end);
  }
}

const ROUNDING = 1e-4; // Bytes are packed in single precision, and added up by the thousand.
