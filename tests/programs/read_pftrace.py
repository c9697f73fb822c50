"""Parses a trace with Perfetto's own schema, checks that it is well formed, and prints it as JSON.

Well formed means what Perfetto's importer needs: no unknown field, every track and name defined
before its use, slices that nest once sorted by time, and arrows that point forwards.
"""

import importlib
import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

SCHEMA = importlib.import_module("perfetto.protos.perfetto.trace.perfetto_trace_pb2")
EVENT = SCHEMA.TrackEvent


def parse(path: Path) -> Message:
    trace = SCHEMA.Trace.FromString(path.read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size, "the trace has fields that the schema lacks"
    return trace


def track_path(track: Message, paths: dict[int, str], processes: dict[int, str]) -> str:
    if track.HasField("process"):
        processes[track.process.pid] = track.process.process_name
        return processes[track.process.pid]
    if track.HasField("thread"):
        return f"{processes[track.thread.pid]}/thread"
    if not track.parent_uuid:
        return track.name
    return f"{paths[track.parent_uuid]}/{track.name}"


def main() -> None:
    paths: dict[int, str] = {}
    processes: dict[int, str] = {}
    names: dict[int, str] = {}
    events = []
    for packet in parse(Path(sys.argv[1])).packet:
        assert packet.trusted_packet_sequence_id
        names.update((name.iid, name.name) for name in packet.interned_data.event_names)
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            assert track.uuid not in paths
            paths[track.uuid] = track_path(track, paths, processes)
        if packet.HasField("track_event"):
            event = packet.track_event
            name = names[event.name_iid] if event.name_iid else event.name
            events.append((packet.timestamp, paths[event.track_uuid], name, event))

    slices: list[dict[str, Any]] = []
    counters = []
    stacks: dict[int, list[dict[str, Any]]] = defaultdict(list)
    arrows: dict[int, dict[str, Any]] = {}
    for time, path, name, event in sorted(events, key=lambda entry: entry[0]):
        if event.type == EVENT.TYPE_COUNTER:
            counters.append([path, event.counter_value or event.double_counter_value])
        elif event.type == EVENT.TYPE_SLICE_END:
            stacks[event.track_uuid].pop()["end"] = time
        else:
            found = {"track": path, "name": name, "start": time, "end": time}
            arrows.update((flow, found) for flow in event.flow_ids)
            for flow in event.terminating_flow_ids:
                origin = arrows.pop(flow)
                found.update(from_track=origin["track"], from_time=origin["start"])
            if event.type == EVENT.TYPE_SLICE_BEGIN:
                stacks[event.track_uuid].append(found)
            slices.append(found)
    assert not any(stacks.values()), "a slice never ends"
    assert not arrows, "an arrow leads nowhere"
    json.dump(
        {"slices": slices, "counters": counters, "pids": list(processes)}, sys.stdout
    )


if __name__ == "__main__":
    main()
