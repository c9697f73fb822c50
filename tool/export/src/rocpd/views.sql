-- The views that people query. They have the names and columns of rocprofv3's, so that queries
-- written for its databases run on ours. Ids are unique across guids, so joins need no `guid`.

CREATE VIEW processes AS
SELECT nid, machine_id, system_name, hostname, release AS system_release, version AS system_version,
    process.guid, ppid, pid, init, start, "end", fini, command
FROM rocpd_info_process process JOIN rocpd_info_node node ON node.id = nid;

CREATE VIEW threads AS
SELECT thread.nid, machine_id, system_name, hostname, release AS system_release,
    version AS system_version, thread.guid, process.ppid, process.pid, tid, thread.start,
    thread."end", name
FROM rocpd_info_thread thread
JOIN rocpd_info_process process ON process.id = thread.pid
JOIN rocpd_info_node node ON node.id = thread.nid;

CREATE VIEW regions AS
SELECT it.id, it.guid, category.string AS category, name.string AS name, it.nid, process.pid,
    thread.tid, it.start, it."end", it."end" - it.start AS duration, event_id, stack_id,
    parent_stack_id, correlation_id AS corr_id, event.extdata, call_stack, line_info
FROM rocpd_region it
JOIN rocpd_event event ON event.id = event_id
JOIN rocpd_string category ON category.id = category_id
JOIN rocpd_string name ON name.id = name_id
JOIN rocpd_info_process process ON process.id = it.pid
JOIN rocpd_info_thread thread ON thread.id = it.tid;

CREATE VIEW samples AS
SELECT it.id, it.guid, category.string AS category, name.string AS name, track.nid, process.pid,
    thread.tid, timestamp, event_id, stack_id, parent_stack_id, correlation_id AS corr_id,
    event.extdata, call_stack, line_info
FROM rocpd_sample it
JOIN rocpd_track track ON track.id = track_id
JOIN rocpd_event event ON event.id = event_id
JOIN rocpd_string category ON category.id = category_id
JOIN rocpd_string name ON name.id = name_id
JOIN rocpd_info_process process ON process.id = track.pid
JOIN rocpd_info_thread thread ON thread.id = track.tid;

CREATE VIEW kernels AS
SELECT it.id, it.guid, thread.tid, 'KERNEL_DISPATCH' AS category, region.string AS region,
    display_name AS name, it.nid, process.pid, absolute_index AS agent_abs_index,
    logical_index AS agent_log_index, type_index AS agent_type_index, agent.type AS agent_type,
    code_object_id, kernel_id, dispatch_id, stream_id, queue_id, queue.name AS queue,
    queue.name AS stream, it.start, it."end", it."end" - it.start AS duration,
    grid_size_x AS grid_x, grid_size_y AS grid_y, grid_size_z AS grid_z,
    workgroup_size_x AS workgroup_x, workgroup_size_y AS workgroup_y, workgroup_size_z AS workgroup_z,
    it.group_segment_size AS lds_size, it.private_segment_size AS scratch_size,
    arch_vgpr_count AS vgpr_count, accum_vgpr_count, sgpr_count,
    symbol.group_segment_size AS static_lds_size, symbol.private_segment_size AS static_scratch_size,
    stack_id, parent_stack_id, correlation_id AS corr_id
FROM rocpd_kernel_dispatch it
JOIN rocpd_event event ON event.id = event_id
JOIN rocpd_info_kernel_symbol symbol ON symbol.id = kernel_id
JOIN rocpd_string region ON region.id = region_name_id
JOIN rocpd_info_agent agent ON agent.id = agent_id
JOIN rocpd_info_queue queue ON queue.id = queue_id
JOIN rocpd_info_process process ON process.id = it.pid
JOIN rocpd_info_thread thread ON thread.id = it.tid;

CREATE VIEW counters_collection AS
SELECT it.id, it.guid, dispatch_id, kernel_id, it.event_id, corr_id AS correlation_id, stack_id,
    parent_stack_id, kernels.pid, tid, agent_id, agent_abs_index, agent_log_index, agent_type_index,
    agent_type, queue_id, grid_x AS grid_size_x, grid_y AS grid_size_y, grid_z AS grid_size_z,
    grid_x * grid_y * grid_z AS grid_size, kernels.name AS kernel_name, region AS kernel_region,
    workgroup_x AS workgroup_size_x, workgroup_y AS workgroup_size_y, workgroup_z AS workgroup_size_z,
    workgroup_x * workgroup_y * workgroup_z AS workgroup_size, lds_size AS lds_block_size,
    scratch_size, vgpr_count, accum_vgpr_count, sgpr_count, counter.name AS counter_name,
    symbol AS counter_symbol, component, description, block, expression, value_type,
    pmc_id AS counter_id, value, start, "end", is_constant, is_derived, duration, category,
    kernels.nid, it.extdata, code_object_id
FROM rocpd_pmc_event it
JOIN rocpd_info_pmc counter ON counter.id = pmc_id
-- A launch's event has twice its id, and all other events have odd ones.
JOIN kernels ON kernels.id = it.event_id / 2 AND it.event_id % 2 = 0;

CREATE VIEW memory_copies AS
SELECT it.id, it.guid, 'MEMORY_COPY' AS category, it.nid, process.pid, thread.tid, it.start,
    it."end", it."end" - it.start AS duration, name.string AS name, NULL AS region_name, stream_id,
    queue_id, queue.name AS stream_name, queue.name AS queue_name, size,
    dst.name AS dst_device, dst.absolute_index AS dst_agent_abs_index,
    dst.logical_index AS dst_agent_log_index, dst.type_index AS dst_agent_type_index,
    dst.type AS dst_agent_type, dst_address,
    src.name AS src_device, src.absolute_index AS src_agent_abs_index,
    src.logical_index AS src_agent_log_index, src.type_index AS src_agent_type_index,
    src.type AS src_agent_type, src_address, stack_id, parent_stack_id, correlation_id AS corr_id
FROM rocpd_memory_copy it
JOIN rocpd_event event ON event.id = event_id
JOIN rocpd_string name ON name.id = name_id
JOIN rocpd_info_agent dst ON dst.id = dst_agent_id
JOIN rocpd_info_agent src ON src.id = src_agent_id
JOIN rocpd_info_queue queue ON queue.id = queue_id
JOIN rocpd_info_process process ON process.id = it.pid
JOIN rocpd_info_thread thread ON thread.id = it.tid;

CREATE VIEW memory_allocations AS
SELECT it.id, it.guid, 'MEMORY_ALLOCATION' AS category, it.nid, process.pid, thread.tid, it.start,
    it."end", it."end" - it.start AS duration, it.type, level, agent.name AS agent_name,
    absolute_index AS agent_abs_index, logical_index AS agent_log_index,
    type_index AS agent_type_index, agent.type AS agent_type, address, size, queue_id,
    NULL AS queue_name, stream_id, NULL AS stream_name, stack_id, parent_stack_id,
    correlation_id AS corr_id
FROM rocpd_memory_allocate it
JOIN rocpd_event event ON event.id = event_id
JOIN rocpd_info_process process ON process.id = it.pid
JOIN rocpd_info_thread thread ON thread.id = it.tid
LEFT JOIN rocpd_info_agent agent ON agent.id = agent_id;

-- These two have microseconds, as rocprofv3's do.
CREATE VIEW top_kernels AS
SELECT name, count(*) AS total_calls, total(duration) / 1000 AS total_duration,
    avg(duration) / 1000 AS average, 100 * total(duration) / total(total(duration)) OVER () AS percentage
FROM kernels GROUP BY name ORDER BY total_duration DESC;

CREATE VIEW top AS
SELECT name, count(*) AS total_calls, total(duration) / 1000 AS total_duration,
    avg(duration) / 1000 AS average, 100 * total(duration) / total(total(duration)) OVER () AS percentage
FROM (SELECT name, duration FROM kernels
    UNION ALL SELECT name, duration FROM memory_copies
    UNION ALL SELECT name, duration FROM regions)
GROUP BY name ORDER BY total_duration DESC;

CREATE VIEW busy AS
WITH work AS (SELECT agent_id, start, "end" FROM rocpd_kernel_dispatch
    UNION ALL SELECT dst_agent_id, start, "end" FROM rocpd_memory_copy),
wall AS (SELECT max("end") - min(start) AS WallTime FROM work)
SELECT agent_id, type, sum("end" - start) AS GpuTime, WallTime, total("end" - start) / WallTime AS Busy
FROM work JOIN rocpd_info_agent agent ON agent.id = agent_id, wall GROUP BY agent_id;
