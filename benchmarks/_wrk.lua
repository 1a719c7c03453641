-- Makes wrk ask about random nodes, and end its output with a line of JSON.
-- Its arguments are the number of nodes in the graph, the number in a request, and a seed.
local node_count, request_size

function init(args)
  node_count, request_size = tonumber(args[1]), tonumber(args[2])
  math.randomseed(tonumber(args[3]))
  wrk.method = "POST"
  wrk.headers["Content-Type"] = "application/json"
end

function request()
  local nodes = {}
  for place = 1, request_size do
    nodes[place] = math.random(0, node_count - 1)
  end
  return wrk.format(nil, nil, nil, '{"nodes": [' .. table.concat(nodes, ", ") .. "]}")
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"seconds": %f, "answered": %d, "refused": %d, "lost": %d, "p99_ms": %f}',
    summary.duration / 1e6,
    summary.requests - errors.status,
    errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(99) / 1e3
  ))
end
