// A run's link use over time, which usage.py packed.
class Usage {
  constructor(usage) {
    Object.assign(this, usage);
    this.frameCount = usage.edges.length - 1;
    this.axisIntegrals = usage.means.map((mean) => {
      const terms = mean.map((values, list) => this.integral(values, usage.copied[list]));
      return (time) => terms.reduce((sum, upTo) => sum + upTo(time), 0);
    });
  }

  listOf = (link) => this.lists[this.curves[link]];
  frameOf = (simulatedTime) => clamp(countUpTo(this.edges, simulatedTime) - 1, 0, this.frameCount - 1);

  // The frame that is under way at a time, for each list of copied rounds.
  framesAt = (time) => this.copied.map((copied) => this.frameOf(simulated(time, copied)));
  shareIn = (frames, link) => this.levels[this.curves[link] * this.frameCount + frames[this.listOf(link)]] / this.full;

  linkIntegral = remembering((link) => {
    const levels = this.levels.subarray(this.curves[link] * this.frameCount, (this.curves[link] + 1) * this.frameCount);
    return this.integral(Float32Array.from(levels, (level) => level / this.full), this.copied[this.listOf(link)]);
  });

  // From a value for each frame, the function that gives its integral up to any time of the run.
  integral(values, copied) {
    const { edges } = this;
    const sums = startsOf(Float64Array.from(values, (value, at) => value * (edges[at + 1] - edges[at])));
    const rounds = [];
    const upTo = (time) => {
      let sum = 0;
      time = Math.min(edges.at(-1), simulated(time, copied, rounds.length, (loop, copies) => (sum += copies * rounds[loop])));
      const frame = this.frameOf(time);
      return sum + sums[frame] + values[frame] * (time - edges[frame]);
    };
    for (const [start, period] of copied) rounds.push(upTo(start + period) - upTo(start));
    return upTo;
  }
}

// A time of the run as it was simulated, without the copies of the first `loops` loops in `copied`.
// `onCopies` is told how many rounds of each were taken out.
function simulated(time, copied, loops = copied.length, onCopies = () => {}) {
  for (let loop = loops - 1; loop >= 0; loop--) {
    const [start, period, most] = copied[loop];
    const copies = clamp(Math.floor((time - start) / period), 0, most);
    onCopies(loop, copies);
    time -= copies * period;
  }
  return time;
}
