"""Small profiles, written in both of XProf's formats. Times are in microseconds."""

import gzip
import json
from collections import defaultdict

from podsim.workloads.profile.xplane import messages

TILES = "{1,0:T(8,128)}"


def array(rows, space=""):
    """`rows` x 4 KiB."""
    return f"f32[{rows},1024]{{1,0:T(8,128){space}}}"


def fusion(name, rows):
    return f"%{name} = {array(rows)} fusion({array(rows)} %a), kind=kLoop, calls=%fused"


def multiply(name, side):
    square = f"bf16[{side},{side}]{TILES}"
    return f"%{name} = {square} fusion({square} %a, {square} %b), kind=kOutput, calls=%fused"


def collective(name, opcode, before, after, groups):
    how = f"channel_id=1, replica_groups={groups}, use_global_device_ids=true"
    return f"%{name} = {array(after)} {opcode}({array(before)} %a), {how}"


def offloaded(name, before, after):
    """The start and the done of a collective on the SparseCores, which name no groups."""
    handles = f"(({array(before)}), {array(after)})"
    start = (
        f'%{name}.call-start = {handles} async-start({array(before)} %a), async_execution_thread="sparsecore"'
    )
    return start, f"%{name}.call-done = {array(after)} async-done({handles} %{name}.call-start)"


def host_copy(name, rows, to_host):
    source, target = array(rows, "" if to_host else "S(5)"), array(rows, "S(5)" if to_host else "")
    handles = f"({target}, {source}, u32[]{{:S(2)}})"
    start = f"%{name}-start = {handles} copy-start({source} %a)"
    return start, f"%{name}-done = {target} copy-done({handles} %{name}-start)"


class Device:
    """Each operation starts when the one before it ends."""

    def __init__(self, start=0.0):
        self.time = self.began = start
        self.lines = defaultdict(list)

    def op(self, text, duration, **stats):
        self.lines["XLA Ops"].append((text, self.time, duration, stats))
        self.time += duration
        return self

    def beside(self, text, delay, duration, line="Sparse Core Ops"):
        self.lines[line].append((text, self.time + delay, duration, {}))
        return self

    def end(self, module="jit_step(7)"):
        self.lines["XLA Modules"].append((module, self.began, self.time - self.began, {}))
        self.time = self.began = self.time + 50
        return self


def planes(devices):
    for number, device in enumerate(devices):
        lines = dict(device.lines)
        yield f"/device:TPU:{number} SparseCore 0", {"Sparse Core Ops": lines.pop("Sparse Core Ops", [])}
        yield f"/device:TPU:{number}", lines


def write_trace(folder, devices):
    events = []
    for pid, (plane, lines) in enumerate(planes(devices)):
        events.append({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": plane}})
        for tid, (line, own) in enumerate(lines.items()):
            place = {"pid": pid, "tid": tid}
            events.append({"ph": "M", "name": "thread_name", "args": {"name": line}} | place)
            for text, start, duration, stats in own:
                args = {key: str(value) for key, value in stats.items()} | (
                    {"long_name": text} if "=" in text else {}
                )
                name = text.partition(" = ")[0].lstrip("%")
                events.append({"ph": "X", "name": name, "ts": start, "dur": duration, "args": args} | place)
    path = folder / "host.trace.json.gz"
    path.write_bytes(gzip.compress(json.dumps({"traceEvents": events}).encode()))
    return path


def write_xplane(folder, devices, kind=None, ids=None, host="host"):
    space = messages()["Space"]()
    for name, lines in planes(devices):
        plane, keys = space.planes.add(name=name), {}

        def add(to, stats, plane=plane, keys=keys):
            for key, value in stats.items():
                if key not in keys:
                    keys[key] = len(keys) + 1
                    plane.stat_metadata.add(key=keys[key]).value.name = key
                field = {str: "string_value", int: "int64_value", bytes: "bytes_value"}[type(value)]
                to.stats.add(key=keys[key], **{field: value})

        if "Sparse" not in name:
            add(plane, {"device_type_string": kind} if kind else {})
            add(plane, {"core_details": bytes([6 << 3, ids[int(name[-1])]])} if ids else {})
        for line_name, own in lines.items():
            line = plane.lines.add(name=line_name, timestamp_ns=1_741_722_099_081_044_120)
            for text, start, duration, stats in own:
                entry = plane.event_metadata.add(key=len(plane.event_metadata) + 1)
                entry.value.name = text
                event = line.events.add(
                    key=entry.key, offset_ps=round(start * 1e6), duration_ps=round(duration * 1e6)
                )
                add(event, {key: value for key, value in stats.items() if key.startswith("device_")})
                add(
                    entry.value, {key: value for key, value in stats.items() if not key.startswith("device_")}
                )
    path = folder / f"{host}.xplane.pb"
    path.write_bytes(space.SerializeToString())
    return path
