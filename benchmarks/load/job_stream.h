#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace allot::load {

// Until `should_stop` is set, runs gang jobs sequentially, each with a time limit and a payload, on
// an agent that has devices and sends heartbeats. Also watches all objects and requests forecasts.
// Removes its agent before returning the number of jobs run.
int64_t RunJobStream(const std::string& address, const std::atomic<bool>& should_stop);

}  // namespace allot::load
