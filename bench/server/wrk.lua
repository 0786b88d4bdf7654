-- For wrk: posts the given number of bytes, unless it is 0, and prints one line of results.

function init(args)
  local size = tonumber(args[1])
  if size > 0 then
    wrk.method, wrk.body = "POST", string.rep("x", size)
  end
end

function done(summary, latency)
  local errors = 0
  for _, count in pairs(summary.errors) do
    errors = errors + count
  end
  print(string.format("result %f %f %f errors %d", summary.requests / summary.duration * 1e6,
    latency:percentile(99) / 1000, latency.max / 1000, errors))
end
